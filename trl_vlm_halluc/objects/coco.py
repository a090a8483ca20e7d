"""What people call COCO's 80 classes. Plurals are derived, and a space also matches a hyphen."""

from itertools import product

from .english import word_set


def _terms(text: str) -> list[str]:
    return [" ".join(term.split()) for term in text.split(",") if term.strip()]


def _pairs(firsts: str, seconds: str) -> list[str]:
    return [f"{first} {second}" for first, second in product(_terms(firsts), _terms(seconds))]


_SYNONYMS = {
    "person": """
        man, woman, boy, girl, child, kid, baby, infant, toddler, newborn, teen, teenager, youngster, adult, lady,
        gentleman, guy, human, human being, individual, someone, somebody, folks, male, female, crowd, audience,
        mother, father, mom, dad, parent, son, daughter, brother, sister, husband, wife, grandmother, grandfather,
        grandma, grandpa, grandparent, grandchild, family, family member, couple, friend, bride, groom, bridesmaid,
        pedestrian, passerby, passer by, passers by, bystander, onlooker, spectator, passenger, commuter, traveler,
        traveller, tourist, visitor, guest, customer, shopper, patron, diner, attendee, participant, beachgoer,
        sunbather, student, teacher, schoolboy, schoolgirl, player, ballplayer, athlete, teammate, opponent,
        competitor, catcher, hitter, umpire, referee, goalkeeper, goalie, outfielder, infielder, fielder, baseman,
        shortstop, batsman, skier, snowboarder, skateboarder, skater, surfer, kitesurfer, kiteboarder, windsurfer,
        swimmer, runner, jogger, hiker, climber, cyclist, bicyclist, biker, motorcyclist, rider, jockey, equestrian,
        horseman, cowboy, cowgirl, kayaker, rower, sailor, fisherman, driver, motorist, pilot, conductor, worker,
        employee, staff member, crew member, businessman, businesswoman, businessperson, salesman, salesperson,
        vendor, seller, shopkeeper, cashier, waiter, waitress, bartender, barista, chef, cook, baker, butcher, farmer,
        shepherd, herder, rancher, zookeeper, trainer, handler, caretaker, officer, police officer, policeman,
        policewoman, cop, soldier, firefighter, fireman, lifeguard, security guard, doctor, nurse, dentist, barber,
        hairdresser, mechanic, photographer, cameraman, reporter, musician, singer, dancer, performer, artist,
        gamer, clown, monk, nun, priest, protester, attendant, colleague, coworker, villager, kite flyer,
        owner, buyer, patient, senior citizen, resident, hunter, golfer, diver, sportsman""",
    "bicycle": "bike, mountain bike, road bike, push bike, bmx, tricycle, ebike",
    "car": """automobile, sedan, suv, hatchback, coupe, taxi, cab, taxicab, minivan, van, jeep, limousine, limo,
        station wagon, racecar, convertible, police cruiser""",
    "motorcycle": """motorbike, motor bike, motor cycle, dirt bike, dirtbike, sport bike, sports bike, moped, scooter,
        motor scooter, vespa, harley""",
    "airplane": """plane, aeroplane, air plane, aircraft, airliner, jet, jetliner, jumbo jet, fighter jet, biplane,
        seaplane, warplane, airbus, boeing""",
    "bus": "minibus, schoolbus, trolleybus, trolley bus, double decker, motorcoach, motor coach, coach bus",
    "train": """locomotive, tram, tramcar, streetcar, street car, trolley, cable car, railcar, boxcar, box car, caboose,
        monorail, steam engine, train engine, train carriage""",
    "truck": """lorry, pickup, pick up truck, firetruck, fire engine, semi truck, tractor trailer, semi trailer,
        big rig, ambulance, truck cab, truck bed""",
    "boat": """ship, sailboat, speedboat, motorboat, rowboat, tugboat, houseboat, lifeboat, riverboat, steamboat, yacht,
        canoe, kayak, ferry, ferryboat, barge, dinghy, catamaran, gondola, raft, trawler, schooner, watercraft,
        battleship, warship, aircraft carrier, jet ski, ocean liner, fishing vessel, sailing vessel""",
    "traffic light": "traffic signal, stoplight, stop light, signal light, traffic lamp, pedestrian signal",
    "fire hydrant": "hydrant, fireplug, fire plug",
    "stop sign": "",
    "parking meter": "",
    "bench": "pew",
    "bird": """seagull, gull, pigeon, dove, duck, duckling, goose, gosling, swan, parrot, parakeet, macaw, cockatoo,
        owl, eagle, hawk, falcon, vulture, crow, raven, sparrow, finch, robin, blue jay, bluebird, blackbird, songbird,
        seabird, hummingbird, woodpecker, kingfisher, magpie, heron, egret, stork, pelican, flamingo, penguin, ostrich,
        emu, peacock, pheasant, toucan, puffin, sandpiper, mallard, cormorant, ibis, hen, rooster, chick, waterfowl,
        fowl, shorebird, canary, cockatiel, budgie, starling, wren, osprey, quail""",
    "cat": "kitten, kitty, feline, tabby, tomcat, housecat, calico, siamese, feline friend, feline companion",
    "dog": """puppy, pup, doggy, doggie, canine, hound, pooch, mutt, labrador, retriever, terrier, poodle, bulldog,
        beagle, pug, collie, husky, corgi, dachshund, chihuahua, dalmatian, spaniel, greyhound, rottweiler, doberman,
        pit bull, pitbull, german shepherd, australian shepherd, shepherd dog, sheepdog, sheep dog, schnauzer, mastiff,
        great dane, pomeranian, shih tzu, shiba inu, black lab, yellow lab, chocolate lab, bull dog, canine friend,
        canine companion""",
    "horse": "pony, foal, colt, filly, mare, stallion, racehorse, steed, horseback, clydesdale",
    "sheep": "lamb, ewe, ram",
    "cow": "cattle, bull, calf, ox, heifer, bovine, longhorn, holstein",
    "elephant": "",
    "bear": "grizzly, panda",
    "zebra": "",
    "giraffe": "",
    "backpack": "back pack, rucksack, knapsack, bookbag, book bag, schoolbag, school bag, daypack",
    "umbrella": "parasol",
    "handbag": "hand bag, purse, tote, tote bag, shoulder bag, messenger bag, clutch bag, satchel, pocketbook",
    "tie": "necktie, neck tie, bowtie, bow tie, cravat",
    "suitcase": "suit case, luggage, baggage, briefcase, duffel bag, duffle bag, travel bag, luggage bag",
    "frisbee": "frisbe, flying disc, flying disk",
    "skis": "ski",
    "snowboard": "snow board",
    "sports ball": "ball, baseball, football, basketball, volleyball, softball",
    "kite": "",
    "baseball bat": "bat",
    "baseball glove": "mitt, baseball mitt, catcher's glove, softball glove",
    "skateboard": "skate board, longboard",
    "surfboard": "surf board, bodyboard, body board, boogie board, paddleboard, paddle board, kiteboard, kite board",
    "tennis racket": "racket, racquet, tennis racquet",
    "bottle": "",
    "wine glass": """wineglass, goblet, champagne glass, champagne flute, glass of wine, glass of red wine,
        glass of white wine, glass of champagne, stemware""",
    "cup": "mug, teacup, tumbler, drinking glass, water glass, beer glass, pint glass, shot glass, juice glass",
    "fork": "",
    "knife": "pocketknife, cleaver",
    "spoon": "teaspoon, tablespoon, ladle",
    "bowl": "",
    "banana": "plantain",
    "apple": "",
    "sandwich": "burger, hamburger, cheeseburger, panini, hoagie, sub sandwich",
    "orange": "tangerine, clementine, mandarin, satsuma",
    "broccoli": "broccolini",
    "carrot": "",
    "hot dog": "hotdog, chili dog, corn dog, frankfurter",
    "pizza": "",
    "donut": "doughnut",
    "cake": "cupcake, cup cake, cheesecake, shortcake, fruitcake",
    "chair": "armchair, highchair, deckchair, recliner, stool, barstool, lounger",
    "couch": "sofa, loveseat, love seat, settee, futon, sectional",
    "potted plant": """houseplant, house plant, pot plant, indoor plant, potted flower, potted tree, potted palm,
        potted cactus, potted succulent, potted herb, potted fern, flowerpot, flower pot, plant pot, bonsai,
        pottedplant""",
    "bed": "mattress, bunk",
    "dining table": "table, desk, tabletop, diningtable",
    "toilet": "urinal, commode, toilet bowl, toilet seat",
    "tv": """television, monitor, flat screen, flatscreen, computer screen, computer display, desktop computer, imac,
        hdtv, tvmonitor""",
    "laptop": "computer, notebook computer, macbook, netbook, chromebook",
    "mouse": "",
    "remote": "remote control, remote controller, controller, wiimote, gamepad",
    "keyboard": "",
    "cell phone": "phone, cellphone, smartphone, mobile phone, iphone, telephone, mobile device",
    "microwave": "microwave oven",
    "oven": "stove, stovetop, cooktop, cooker, toaster oven, gas range",
    "toaster": "",
    "sink": "washbasin, basin, sink bowl",
    "refrigerator": "fridge, freezer, icebox",
    "book": "novel, textbook, paperback, cookbook, storybook, hardcover",
    "clock": "clocktower",
    "vase": "",
    "scissors": "scissor, shears",
    "teddy bear": "teddy, teddybear, plushie, soft toy, cuddly toy",
    "hair drier": "hair dryer, hairdryer, hairdrier, blow dryer, blow drier, blowdryer",
    "toothbrush": "tooth brush",
}
CLASSES = {name: _terms(synonyms) for name, synonyms in _SYNONYMS.items()}
CLASSES["train"] += _pairs("train, rail, railway, railroad, subway, freight, cargo, trolley, tram, tank", "car")
CLASSES["cup"] += _pairs("glass of", "water, milk, juice, orange juice, beer, soda, lemonade, tea, iced tea")
CLASSES["teddy bear"] += [
    "toy bear",
]
CLASSES["teddy bear"] += _pairs("stuffed, plush", "animal, toy, bear, panda")
CLASSES["person"] += _pairs("baseball, softball, football, basketball, volleyball", "player")

ANIMALS = word_set("bird cat dog horse sheep cow elephant bear zebra giraffe")

_BASEBALL = word_set("baseball softball bat umpire catcher mound pitch pitching inning ball dugout")
_FARM = word_set("farm farmyard barn barnyard coop pecking pecks peck roaming feathers rooster hen grazing")
_INDOORS = word_set("pot pots potted planter room kitchen bathroom bedroom office windowsill shelf desk indoor")
_MEAL = word_set("roast roasted grilled chops meal plate dish sauce curry")
_STREET = word_set("traffic intersection crosswalk junction")
_TRAVEL = word_set("airport luggage baggage shopping supermarket suitcase suitcases")
_SKIING = word_set("ski skier skiers skiing")

# Words whose class depends on what the text is about. The first set of cues that the text touches decides, and
# `None` is no class. If none does, the word keeps the class that it has above, if any.
BY_TOPIC: dict[str, list[tuple[frozenset[str], str | None]]] = {
    "glove": [(_BASEBALL - {"ball"}, "baseball glove")],
    "pitcher": [(_BASEBALL, "person")],
    "batter": [(_BASEBALL, "person")],
    "coach": [(_BASEBALL | word_set("team player players court field"), "person")],
    "chicken": [(_FARM, "bird")],
    "lamb": [(_MEAL, None)],
    "duck": [(_MEAL, None)],
    "plant": [(_INDOORS, "potted plant")],
    "trolley": [(_TRAVEL, None)],
    "gondola": [(_SKIING, None)],
    "red light": [(_STREET, "traffic light")],
    "green light": [(_STREET, "traffic light")],
    "vessel": [(word_set("boat boats ship ships harbor harbour dock sea ocean river sailing"), "boat")],
    "meter": [(word_set("parking"), "parking meter")],
    "disc": [(word_set("frisbee frisbees"), "frisbee")],
    "board": [
        (word_set("surfboard surfboards surfer surfers surfing"), "surfboard"),
        (word_set("skateboard skateboards skateboarder skateboarders skateboarding skater"), "skateboard"),
        (word_set("snowboard snowboards snowboarder snowboarders snowboarding"), "snowboard"),
    ],
    "bike": [
        (word_set("bicycle bicycles cyclist cyclists"), "bicycle"),
        (word_set("motorcycle motorcycles motorbike motorbikes motorcyclist motocross"), "motorcycle"),
    ],
    "computer": [
        (word_set("laptop laptops"), "laptop"),
        (word_set("desktop monitor monitors"), "tv"),
    ],
    "calf": [(word_set("elephant elephants"), "elephant"), (word_set("giraffe giraffes"), "giraffe")],
    "foal": [(word_set("zebra zebras"), "zebra")],
}

# Phrases that hold one of the terms above, yet name none of COCO's classes.
OTHER_THINGS = [
    *_pairs("flower, garden, river, sea, lake, creek, rock, dog, cat, pet, nail", "bed"),
    *_pairs("cotton, meat, rice, disco, crystal, dough, fire, melon, cheese", "ball"),
    *_pairs("ball of", "yarn, dough, wool, string, fur, light"),
    *_pairs("bed of", "rice, lettuce, flowers, greens, grass, leaves, noodles, spinach, straw, hay, rocks, pasta"),
    *_pairs("power, industrial, manufacturing, chemical", "plant"),
    *_pairs("cutting, chopping, wooden, bulletin, diving, ironing, message, menu, display, score, on", "board"),
    *_pairs("piano, musical, music", "keyboard"),
    *_pairs("zip, cable, hair, twist, railroad, railway", "tie"),
    *_pairs("rice, slow, pressure", "cooker"),
    *_pairs("pay, landline, rotary, corded", "phone, telephone"),
    *_pairs("table, floor, stair, carpet", "runner"),
    *_pairs("air traffic, traffic", "controller"),
    *_pairs("front, information, reception", "desk"),
    *_pairs("shopping, luggage, baggage", "trolley"),
    *_pairs("crab, rice, fish, urinal", "cake"),
    *_pairs("time, times, water, turn, tide", "table"),
    *_pairs("help", "desk"),
    *_pairs("pile, impact, device, printer", "driver"),
    *_pairs("electrical, electric, lightning, heat", "conductor"),
    *_pairs("elliptical, cross, leg", "trainer"),
    *_pairs("stanley, davis, ryder", "cup"),
    *_pairs("tuning, pitch, garden", "fork"),
    *_pairs("bed of", "nails, coals, roses, ice, sand, snow, moss, gravel, salad, kale, cabbage, potatoes"),
    *_pairs("book of", "matches, stamps"),
    *_pairs("ball of", "fire, twine, mozzarella, cheese, rice, ice cream, paper"),
    *_pairs("train of the, train of a, train of her", "dress, gown"),
    *_terms("""
        lady bug, lady beetle, lady finger, dumb waiter, mother nature, mother board, baby's breath, bird of paradise,
        horse radish, horse chestnut, cat tail, dog eared, crow bar, sink hole, heat sink, bus bar, couch potato,
        saw horse, pommel horse, clothes horse, adam's apple, pine apple, tie dye, bench press, bench mark,
        oven mitt, oven glove, kick scooter, mobility scooter, water jet, jet stream, jet engine, jet bridge,
        jet black, river basin, step stool, baby monitor, heart monitor, screw driver, pickup game, red panda,
        suction cup, world cup, super bowl, skate bowl, fish bowl, focal plane, ground plane, plant life,
        board game, ball cap, dove soap, rubber duck, furry friend, four legged friend, feathered friend,
        cab of, jet of, rubber duckling, fruit bat"""),
]
