"""A term that describes another noun names no object: a bus stop is no bus, and a baby elephant no person."""

from .coco import ANIMALS
from .english import (
    AUXILIARIES,
    COLOURS,
    DETERMINERS,
    FUNCTION_WORDS,
    PLURAL_DETERMINERS,
    SINGULAR_DETERMINERS,
    determiner_of,
    looks_plural,
    plurals,
    word_set,
)

# Nouns that make a different thing of the word before them. Parts and portions (door, screen, slice) are left out,
# since they show that the object is there. So is "tower": a clock tower has a clock.
_HEADS = word_set("""
    station terminal depot shelter lane path trail route schedule timetable ticket fare platform track yard crossing
    line tunnel bridge rail lot garage dealership wash shop store market factory museum company rental repair service
    restaurant parlor parlour pizzeria place stall booth kiosk aisle section department zone room hall house shed
    barn stable pen farm ranch pasture enclosure exhibit habitat sanctuary cage coop kennel nest feeder bath field
    court park rink ramp resort slope lift lodge hill run course dock harbor harbour marina launch hangar runway club
    school lesson class festival party competition tournament contest championship match game race event show team
    sport practice season trip tour ride journey traffic industry brand logo sign symbol icon emblem sticker label
    poster advertisement ad menu recipe pattern print motif theme shape illustration drawing cartoon
    statue sculpture figurine costume mask toy doll puppet ornament mural rack holder stand mount hook hanger case box
    bag cover sleeve pad mat cloth linen sheet skirt runner cushion paper tissue brush plunger cleaner soap wax
    charger cable cord wire adapter key battery number call boot goggles jacket suit pants helmet
    cap hat uniform jersey shirt shoe outfit clothes clothing attire gear equipment accessory supply leash collar
    harness food treat seed litter dropping manure juice sauce cider vinegar pie bread muffin pudding soup smoothie
    jam milkshake chip dough mix cutter opener maker pan tin tray stone block sharpener tree orchard grove blossom
    leaf plantation carousel claim cart trolley tag carrier trailer stroller crate basket shelf cabinet closet lamp
    clip pin magnet mitt glove ring ware flap owner lover enthusiast fan keeper watcher grooming racing
    stop color colour flavor flavour scent trick stunt portrait gathering reunion vacation outing life activity
    interaction system walkway signal gown biscuit map alarm whistle song topper powder wipe formula shower blanket dye
""")
# With an "s" these are more often verbs: "the bus stops here".
_ALSO_VERBS = word_set("""
    stop park ride race show stand line cover house run launch dock lift place practice match shelter store cross
    treat feed mount block shape print hook nest tour trail sport market mix call ring pin sign signal shop bridge
    leaf brush fan
""")
_PLURAL_HEADS = frozenset(plural for head in _HEADS - _ALSO_VERBS for plural in plurals(head))
_VERBS_OR_HEADS = frozenset(plural for head in _ALSO_VERBS for plural in plurals(head))
_PLURAL_VERBS = word_set("are were have")
_SUFFIXES = word_set("""
    shaped like themed free less sized size colored coloured style styled patterned printed inspired flavored
    flavoured scented friendly proof striped related made powered only dyed
""")
_SUFFIXES_WITHOUT_HYPHEN = word_set("shaped striped themed sized colored coloured flavored flavoured scented")
_IMITATIONS = word_set("toy origami cartoon gummy lego")
_ANIMAL_IMITATIONS = word_set("stuffed plush rocking inflatable")
_GIVING = word_set("feed feeds feeding fed give gives giving gave offer offers offering hands handing showing serving")

_AFTER_A_VERB = FUNCTION_WORDS | word_set("together side close nearby still quietly calmly peacefully alone outdoors")

# People words that also describe things. The others are subjects when a noun follows: "a man skis".
DESCRIBING_PEOPLE = word_set("""
    baby adult mother father parent male female infant newborn passenger commuter pedestrian tourist family human
    individual cowboy chef guest student customer visitor spectator lifeguard mom driver child toddler vendor
""")
_PEOPLE_HEADS = COLOURS | word_set("""
    cub cubs animal animals goat goats monkey monkeys lion lions deer pig rhino gorilla rabbit seal polar seat seats
    window door side compartment area attraction destination spot home meal dinner size bathroom bedroom spinach corn
""")

# Phrases in which a word does not have its usual sense, whatever the vocabulary.
IDIOMS = (
    "hot dog", "corn dog", "teddy bear", "sea horse", "sea cow", "prairie dog", "mickey mouse", "minnie mouse",
    "hello kitty", "bird's eye", "birds eye", "bird eye", "bull's eye", "in person",
    "first person view", "first person perspective", "spider man",
    "gingerbread man", "snow man", "cable car", "car seat", "child seat", "booster seat", "men's room",
    "men's restroom", "men's bathroom", "women's restroom", "women's bathroom", "women's room", "ladies room",
    "farmer's market", "farmers market", "table tennis", "train of thought", "fork in the road",
    "fork lift", "hot dog bun", "hamburger bun", "burger bun", "banana split", "duck tape", "ski pole",
)  # fmt: skip


def describes_next_word(words: list[str], gaps: list[str], first: int, stop: int, is_person: bool) -> bool:
    """Whether `words[first:stop]` only says what kind of thing the next word is."""
    term, following = words[stop - 1], words[stop]
    if following in _SUFFIXES and gaps[stop] == "-":
        return True
    if following in _SUFFIXES_WITHOUT_HYPHEN:  # "a bear shaped cake", but not "a cake shaped like a bear"
        return words[stop + 1] not in FUNCTION_WORDS
    if is_person:
        if term not in DESCRIBING_PEOPLE:
            return False
        if following in _PEOPLE_HEADS:
            return True
    if following in _HEADS and following.endswith("ing") and following not in ("clothing", "pudding", "ring"):
        # "at a zebra crossing", but not "a zebra crossing the road"
        return words[stop + 1] in AUXILIARIES or words[stop + 1] in (".", "sign", "event")
    if following in _HEADS:
        return not looks_plural(term) and not (following in _ALSO_VERBS and _ends_joint_subject(words, first, stop))
    if following in _PLURAL_HEADS:
        return not looks_plural(term) and words[stop + 1] not in DETERMINERS and not _is_one(words, first, stop)
    if following in _VERBS_OR_HEADS:
        return determiner_of(words, first) in PLURAL_DETERMINERS or words[stop + 1] in _PLURAL_VERBS
    return False


def is_imitation(words: list[str], first: int, name: str) -> bool:
    """A toy car is no car, and a plush dog no dog; a plush couch is a couch."""
    before = words[first - 1]
    if before in _IMITATIONS:
        return name != "teddy bear" and words[first] not in ("poodle", "terrier")
    return before in _ANIMAL_IMITATIONS and name in ANIMALS


def is_recipient(words: list[str], first: int) -> bool:
    """In "feeds the giraffe carrots" the two nouns are no compound."""
    return words[first - 1] in DETERMINERS and words[first - 2] in _GIVING


def _is_one(words: list[str], first: int, stop: int) -> bool:
    """After "a dog", a word in "s" is a verb. Captions do write "a train tracks", though."""
    return words[stop] != "tracks" and determiner_of(words, first) in SINGULAR_DETERMINERS


def _ends_joint_subject(words: list[str], first: int, stop: int) -> bool:
    """Whether this is like "A cat and a dog stand outside": the sentence has had no verb or preposition yet."""
    if words[stop + 1] in ("is", "are", ".") or words[stop + 1] not in _AFTER_A_VERB:
        return False
    joined = False
    for word in (words[index] for index in range(first - 1, first - 9, -1)):
        if word in (".", "\n", "while", "as", "where"):
            return joined
        joined = joined or word == "and"
        if word not in DETERMINERS and word != "and" and (word in FUNCTION_WORDS or word.endswith("ing")):
            break
    return False


def shows_modifier(modifier: str, head: str) -> bool:
    """Compounds whose first noun is in the picture too: a horse rider is on a horse."""
    return head in ("rider", "riders") or (modifier, head) == ("laptop", "keyboard")
