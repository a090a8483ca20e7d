"""The classes of words that decide what a phrase claims. Nouns and verbs are listed as lemmas."""

from trl_vlm_halluc.objects import english
from trl_vlm_halluc.objects.english import word_set

PICTURE = word_set("image picture photo photograph scene shot snapshot view closeup up composition illustration")
SETTINGS = word_set("""
    background backdrop lighting weather day area setting environment surface space item object posture
""")
# Parts of the picture or of a thing, which say where something is.
REGIONS = word_set("""
    foreground background backdrop midground distance left right side center centre middle top bottom corner edge front
    back rear end half direction midst horizon portion part section vicinity camera viewer frame air midair
""")
ALSO_THINGS = word_set("camera frame backdrop")
# "A group of people" is about the people.
AMOUNTS = word_set("""
    group pair couple variety number lot bunch set series collection assortment array mix mixture combination range
    total piece slice row line stack pile cluster herd flock crowd kind type sort amount plenty handful selection patch
    bit expanse stretch layer body multitude majority rest dozen hundred trio fleet portion serving form part
""")
TELLING_AMOUNTS = word_set("couple trio dozen hundred crowd herd flock stack pile row cluster")
# What a thing has that is not a thing: "a round shape" is an attribute of its owner.
ASPECTS = word_set("""
    shape design pattern color colour hue shade tone tint scheme texture size style appearance look finish material
    surface posture pose position stance condition state curvature build length height width age coloration lighting
    light weather day time setting environment area space layout font expression exterior accent top angle manner
    fashion motif palette sheen
""")
COLOUR_ASPECTS = word_set("color colour hue shade tone tint scheme coloration palette")
# Too vague to be checked alone, but a thing with a word before them: "a paved area", "a small object".
VAGUE = word_set("area surface space object item element thing scene setting setup habitat accent top exterior spot")
WRITING = word_set("word text letter number phrase name writing lettering inscription message slogan title")
ANOTHER = word_set("another second third fourth")
STATES = word_set("motion action flight bloom focus")  # after "in"
EVENTS = word_set("game match competition performance party wedding parade festival race concert meeting celebration")
TIMES = word_set("daytime night nighttime dusk dawn sunset sunrise twilight evening winter summer autumn")
MATERIALS = word_set("""
    wood metal plastic steel iron aluminum aluminium brass copper granite marble laminate acrylic porcelain ceramic
    leather cotton wool denim silk nylon polyester neoprene foam fiberglass rubber cardboard concrete fabric chrome
""")
STUFFS = MATERIALS | word_set("glass stone brick dirt clay paper wicker bamboo")  # before a noun
ABSTRACT = word_set("""
    atmosphere mood ambiance feel feeling sense vibe air touch charm beauty character interest depth contrast focus
    point subject theme purpose use function role way means reason fact idea detail feature element aspect thing object
    item stuff context event occasion moment period era season activity action process task work job effort attempt act
    motion speed pace life lifestyle nature culture history story experience fun joy pleasure comfort care ease
    attention effect impact appeal aesthetic decor setup perspective glimpse sight hint evidence example choice option
    need access support help control order balance harmony warmth energy power strength skill technique trick move
    maneuver turn break trip journey travel transport tour visit leisure sport business service industry commerce place
    spot location site destination region surrounding locale world outdoor indoor interior exterior gender flavor taste
    smell sound quality level degree value price cost status brand model make origin source result daytime nighttime
    daylight morning afternoon evening night dusk dawn sunset winter summer spring autumn fall year month week hour
    minute today anticipation description answer summary analysis overview question note one other something anything
    nothing everything none case term addition course matter issue problem wear damage usage storage growth health
    habitat climate temperature tradition tourism hygiene focal frame distance game match practice competition
    performance play meal lunch dinner breakfast content contents accent highlight tennis soccer golf hockey rugby
    cricket polo yoga birthday dark open living dining parking behavior demeanor gesture glamour humor progress thought
    species change company language music list stunt outing gathering gradient font system scale bloom reach flight
    emphasis protection backside standard conversation discussion interaction bond relationship future
""")
ABSTRACT_ENDINGS = ("ness", "ity", "tion", "sion", "ment", "ance", "ence", "ency", "ancy", "ism", "ship", "ety")
# The things among the nouns with such an ending.
NOT_ABSTRACT = word_set("""
    harness city station intersection decoration reflection vegetation lotion carnation junction formation television
    mansion pavement monument equipment apartment instrument ornament garment basement cement document compartment
    condiment advertisement embankment pediment appliance ambulance entrance audience residence fence ship spaceship
    battleship airship warship workstation playstation prism
""")
UNCOUNTED = word_set("""
    makeup jewelry artwork art machinery livestock wildlife scenery landscaping signage chicken beef bacon salad cereal
    water grass snow sand food furniture equipment foliage vegetation greenery clothing attire hair fur bread rice meat
    cheese broccoli lettuce sauce wine coffee tea milk juice beer luggage baggage traffic smoke steam dirt gravel mud
    hay pavement graffiti text writing fruit produce pasta soup ice spinach debris trash garbage sunlight gear
    silverware cutlery bedding flooring terrain paper wood metal frosting icing ketchup mustard butter cream land ground
    fog rain
""")

COLOURS = english.COLOURS | word_set("""
    colorful colourful multicolored multicoloured colored coloured monochrome monochromatic grayscale greyscale sepia
    blond blonde ivory khaki lavender burgundy bronze olive peach cyan indigo scarlet lime reddish greenish bluish
    yellowish brownish grayish greyish pinkish whitish
""")
SHADES = word_set("light dark bright pale deep navy")
QUANTITIES = word_set("several many few multiple numerous single lone solitary sole")
# Opinions, and words that point and do not describe.
NOT_VISIBLE = word_set("""
    beautiful lovely pretty cute cozy cosy nice good great delicious tasty appetizing inviting welcoming charming
    elegant stunning gorgeous picturesque serene peaceful tranquil relaxed relaxing pleasant comfortable interesting
    unique striking impressive majestic adorable attractive appealing lively exciting enjoyable fun dramatic amazing
    perfect ideal suitable typical common popular famous important essential significant prominent notable noticeable
    distinct distinctive main primary overall general specific particular certain similar same other another such own
    more most less least much additional further possible likely visible present evident apparent able ready available
    useful functional practical convenient efficient effective safe healthy nutritious first second third last next
    entire whole only following detailed focal key actual real usual regular normal visual due characteristic left right
    indicative reminiscent consistent aware curious content eager unclear difficult easy various
""")
NEARNESS = word_set("next close closer closest adjacent parallel perpendicular far farther further away ahead opposite")
WHEREABOUTS = word_set("""
    centrally horizontally vertically outdoors indoors outside inside nearby overhead together apart upright upside
    above below underneath behind upward upwards downward downwards forward sideways left right distant centered centred
""")
PLACING = word_set("""
    aboard above across against along alongside amid amidst among around at atop behind below beneath beside between
    beyond by down in inside into near off on onto opposite outside over past through throughout to toward towards under
    underneath up upon within from
""")

LINKING = word_set("be appear seem look remain become")
# "The image shows a dog" and "a cup is placed on a table" claim no showing or placing.
SHOWING = word_set("depict show capture portray present showcase display feature reveal see observe find spot picture")
PLACED = word_set("place position locate situate set see find spot observe show depict picture capture take put keep")
HAVING = word_set("have feature contain include sport boast exhibit consist comprise equip possess offer")
READING = word_set("read say spell state label title write")
# These claim something alone, whatever the place: "sitting" in "sitting on a bench".
STANDALONE = word_set("""
    sit stand walk run lie lay fly swim graze sleep rest park ride drive ski surf skate skateboard snowboard jump play
    eat smile kneel crouch squat perch float hang travel sail pose seat cook work dance
""")
# Things do these too. Any other participle after a thing is likelier a person's: "a man on a bench reading".
LIFELESS = word_set("hang fly float grow lead cover surround protrude contain display feature show say read park flow")
# The tagger takes these for nouns.
DEEDS = word_set("standing sitting walking running grazing skiing surfing skateboarding snowboarding swimming eating")
# Nothing under these is said to be in the picture: "adding a touch of colour".
EFFECTS = word_set("create add provide enhance evoke convey contribute help allow ensure emphasize emphasise highlight")
INTERPRETING = EFFECTS | word_set("""
    suggest indicate imply give make focus contrast complement serve use design intend mean represent symbolize know
    enjoy want invite draw lend exude signify prevent protect facilitate accommodate cater require need describe note
""")
SAYING_NOTHING = LINKING | PLACED | INTERPRETING | NOT_VISIBLE | SHOWING
