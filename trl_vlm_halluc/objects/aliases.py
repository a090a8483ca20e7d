"""What LVIS, Open Images and Objects365 call COCO's classes. These are for labels, and never sought in a caption."""

from .tokens import phrase


def _index(labels: dict[str, str]) -> dict[tuple[str, ...], str]:
    return {phrase(label.strip()): name for name, text in labels.items() for label in text.split(",")}


# Labels for the whole class, so that a photo without one is without the class.
WHOLE = _index(
    {
        "airplane": "aeroplane, aircraft, fixed-wing aircraft",
        "boat": "watercraft",
        "cell phone": "cellular telephone, mobile phone",
        "couch": "sofa",
        "cow": "cattle",
        "dining table": "table, kitchen & dining room table",
        "donut": "doughnut",
        "fire hydrant": "fireplug",
        "frisbee": "flying disc",
        "hair drier": "hair dryer",
        "keyboard": "computer keyboard",
        "laptop": "laptop computer",
        "microwave": "microwave oven",
        "mouse": "computer mouse",
        "orange": "orange (fruit), orange/tangerine",
        "potted plant": "flowerpot, houseplant",
        "remote": "remote control",
        "skis": "ski",
        "sports ball": "ball",
        "tie": "necktie",
        "tv": "television, television set, monitor/tv",
        "wine glass": "wineglass",
    }
)

# Labels for one kind of it: a school bus is a bus, but a photo with no school bus may show another.
KINDS = _index(
    {
        "airplane": "jet plane",
        "bear": "polar bear, brown bear, giant panda",
        "bed": "bunk bed",
        "bird": "chicken (animal), cock, turkey (bird), wild bird",
        "boat": "cargo ship, cruise ship, passenger ship, fishing boat, river boat, water scooter",
        "book": "hardback book, paperback book, comic book, phonebook, bible",
        "bottle": "beer bottle, water bottle, wine bottle, thermos bottle",
        "bowl": "soup bowl, sugar bowl, mixing bowl, bowl/basin",
        "bus": "school bus",
        "cake": "birthday cake, chocolate cake, wedding cake",
        "car": "race car, sports car, police van",
        "chair": "deck chair, folding chair, rocking chair, wing chair, music stool",
        "clock": "alarm clock, wall clock, digital clock, clock tower",
        "couch": "sofa bed, studio couch",
        "cow": "horned cow",
        "cup": "coffee cup, dixie cup, measuring cup, glass (drink container)",
        "dining table": "coffee table, kitchen table, side table",
        "dog": "pug-dog",
        "handbag": "handbag/satchel",
        "knife": "butcher knife, steak knife, kitchen knife",
        "orange": "mandarin orange",
        "oven": "gas stove",
        "sandwich": "submarine sandwich",
        "sheep": "black sheep",
        "sink": "kitchen sink",
        "spoon": "wooden spoon, soupspoon",
        "sports ball": """tennis ball, soccer ball, golf ball, cricket ball, rugby ball, ping-pong ball, bowling ball,
            beachball, volleyball (ball), american football""",
        "train": "bullet train, cabin car, passenger car (part of a train)",
        "truck": "pickup truck, garbage truck, tow truck, trailer truck, fire truck, heavy truck",
        "tv": "computer monitor, monitor (computer equipment) computer monitor",
        "wine glass": "flute glass",
    }
)

# Other things that share a word with one of COCO's classes.
NAMESAKES = frozenset(map(phrase, ["bat (animal)", "mouse (animal)", "mouse (animal rodent)", "runner (carpet)"]))
