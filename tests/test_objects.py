import json
import pickle
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.objects import coco, load_vocabulary
from trl_vlm_halluc.objects.english import FUNCTION_WORDS, plurals

COCO = load_vocabulary()

# Model-labelled sentences: "text | the classes that it says are there".
CASES = {
    "negation": """
        No dogs are on the bench. | bench
        The yard has no dog, cat, or bird. |
        It does not contain a dog, a cat, or a bird. |
        There isn't a car in sight, but a truck is parked here. | truck
        There aren’t any chairs around the table. | dining table
        Neither a fork nor a knife lies by the pizza. | pizza
        A man without a tie holds umbrellas. | person, umbrella
        A boy with no shirt holding skis. | person, skis
        A girl is not wearing a backpack. | person
        There are no cars and people walk freely. | person
        There are no cars and buses on the road. |
        There are no clouds, and birds fill the sky. | bird
        With no cars around, cyclists fill the street. | person
        No other vehicles are visible except a bus. | bus
        There is no sign of a dog near the couch. | couch
        There are no people riding bicycles here. |
        There are no animals such as dogs or cats. |
        There are no tennis rackets or sports balls. |
        I cannot see any boats. |
        The road is free of cars and trucks. |
        It is not a cat but a dog. | dog
        She holds a spoon instead of a fork. | person, spoon
        The driver is not visible, but the bus is. | bus
        Cars are absent from the street. |
        The face of the man is not visible. | person
        There is no cat. A dog sleeps. | dog
        No, a dog is there. | dog
        I don't think there is a dog here. |
        The dog is no longer there. |
        The table is empty: no cups, no forks. | dining table
        A bench offers a place for visitors to rest. | bench
    """,
    "no negation": """
        Not only a cat but also a dog sleeps here. | cat, dog
        It is no doubt a zebra. | zebra
        Without a doubt, a giraffe. | giraffe
        No fewer than six cows graze. | cow
        No one is riding the horse. | horse
        The dog is not looking at the cat. | dog, cat
        Not far from a bench stands a hydrant. | bench, fire hydrant
        Nothing but a clock hangs there. | clock
        None of the sheep are shorn. | sheep
        A no-parking sign stands by a car. | car
        The man is not holding the umbrella. | person, umbrella
    """,
    "colours": """
        An orange and white cat. | cat
        A red, orange, and yellow kite. | kite
        The bus is orange. | bus
        The sky turns a deep orange. |
        An orange, fluffy kitten. | cat
        A man in orange waves. | person
        An orange-colored vase and an orange one. | vase
        An orange sits by an apple. | orange, apple
        A bowl holds an apple, orange and banana. | bowl, apple, orange, banana
        Orange slices top the cake. | orange, cake
        A bottle of orange juice. | bottle
        Three oranges roll away. | orange
        The sunset glows in pinks and oranges. |
    """,
    "compounds": """
        Two bus stops face the train station. |
        The bus stops at the corner. | bus
        A car parks near the bike rack. | car
        A cat and a dog stand by the door. | cat, dog
        Sheep stand in a field. | sheep
        A hot dog stand by the dog park. |
        Toilet paper lies beside a pizza box. |
        A bus driver waves. | person
        A mother bear and her baby cubs. | bear
        A passenger train passes a passenger. | train, person
        A computer mouse and a TV remote. | mouse, remote
        A microwave oven. | microwave
        A teddy bear and a stuffed teddy bear. | teddy bear
        A stuffed elephant on a plush couch. | couch
        A toy car on a rocking chair. | chair
        A carrot cake with banana slices. | cake, banana
        A clock tower behind a flower bed. | clock
        A zebra crossing the road. | zebra
        A man waits at a zebra crossing. | person
        A cat watching TV. | cat, tv
        A man in a cowboy hat feeds the giraffe carrots. | person, giraffe, carrot
        The car door is open. | car
        Ski poles by a ski lift. |
        A bird's-eye view of a harbour. |
        A zebra-striped rug and a giraffe print scarf. |
        The dog leaves. | dog
        A German shepherd. | dog
        A record player, two DVD players and a Blu-ray player. |
        A tennis player by a record player. | person
        A table of contents, and the periodic table. |
        A table of food. | dining table
        A lady bug on a tuning fork. |
        A glass of wine on a glass shelf. | wine glass
        A couple of ducks. | bird
        A baseball player on a baseball diamond. | person
    """,
    "verbs and adjectives": """
        They come here to train. |
        A woman trains her dog. | person, dog
        The sign bears a logo. |
        The trees bear fruit. |
        A boy ties his shoes. | person
        A man skis down a slope. | person
        The sun sinks below the hills. |
        A lamp stands next to books. | book
        A remote village. |
        It is a remote or isolated location. |
        A remote, windswept and treeless plain. |
        A remote and sparsely populated region. |
        A remote and keyboard, placed on a bed. | remote, keyboard, bed
        An orange and sliced bananas. | orange, banana
        The island is remote. |
        A black remote lies on the bed. | remote, bed
        Individual slices of pizza. | pizza
        A boy throws a baseball. | person, sports ball
        A boy plays baseball. | person
        The kids' bikes lie there. | person, bicycle
    """,
    "likenesses": """
        A cake shaped like a train. | cake
        A bear-shaped cookie and a cat-like face. |
        A cloud that looks like a horse. |
        A kite soars like a bird. | kite
        A rock as big as a car. |
        A child dressed as a cow. | person
        A kite in the shape of an airplane. | kite
        There is what looks like a laptop. | laptop
        Items like a fork lie there. | fork
        Fruit such as bananas, as well as a knife. | banana, knife
        A boy looks up as a plane passes. | person, airplane
        A sign reads "Hot Dogs and Pizza" above a bench. | bench
        A horse-drawn carriage. | horse
    """,
    "people and topics": """
        Her hand holds a cup. | person, cup
        He is eating a donut. | person, donut
        The cat yawns as she wakes. | cat
        A surfer carries his board. | person, surfboard
        A pitcher of water. |
        The pitcher stands on the mound with his glove. | person, baseball glove
        A motorcycle is parked; the bike is red. | motorcycle
        An elephant and her calf. | elephant
        A vehicle, an animal and a device. |
    """,
    "typography": """
        **Dog**: asleep on the _sofa_. | dog, couch
        A “cat” on the woman’s lap. | cat, person
        A cell-phone, a teddy-bear and a HOT DOG. | cell phone, teddy bear, hot dog
        A dog—no cat—sleeps. | dog
        A cat/dog pair. | cat, dog
        dog cat horse bus kite | dog, cat, horse, bus, kite
    """,
}


def names(text, vocabulary=COCO):
    return [mention.name for mention in vocabulary.find(text)]


@pytest.mark.parametrize("kind", CASES)
def test_reads_as_a_person_would(kind):
    rows = [line.strip().split("|") for line in CASES[kind].strip().splitlines()]
    expected = {text: set(filter(None, classes.strip().split(", "))) for text, classes in rows}
    assert {text: set(names(text)) for text in expected} == expected


LAYOUTS = {
    "- **Cars:** None\n- **Dogs**: 2\n- Cats: not visible in the image.": "dog",
    "**People:** There are no humans here.\n**Dog:** no collar, brown fur": "dog",
    "Cars:\n  - None\nBench: 0.5 m long": "bench",
    "Number of cars: 0, buses: 1, trucks (none), boats - absent": "bus",
    '{"dog": false, "cat": true, "traffic_light": 0}': "cat",
    "People: nobody is visible\n| dog | ❌ No |": "",
    "Not present:\n\nDog, cat\n\nBus": "bus",
    "No:\n- cars\n- dogs": "",
    "A bus (No. 5) waits.": "bus",
    "People on the bench: none\nDog's collar: none": "bench, dog",
    "Is there a dog? No. Is the cat asleep? No.": "cat",
    "**Not present:**\n- Dog\n- Cat\n\n**Present:**\n- Bus": "bus",
    "### Objects absent from the scene\n\n* Dog (the animal is a cat)\n\nA bus waits.": "cat, bus",
    "A bus waits. There are no:\n1. cars\n2. people\nA dog sleeps.": "bus, dog",
    "- Missing:\n  - fork\n  - knife\n- Pizza": "pizza",
    "The kitchen does not have:\noven\nsink\n\nA cat sits.": "cat",
    "Visible: bus, car. Not visible: dog, cat. A kite flies.": "bus, car, kite",
    "There are no people:\n- A dog sleeps": "dog",
    "The driver is not visible: the bus is empty.": "bus",
    "| dog | no |\n| cat | yes |": "cat",
    "| Object | Moving? | Count |\n|---|---|---|\n| Car | No | 1 |\n| **Bus** | No | 0 |": "car",
    "| Dog | Cat |\n|:-:|:-:|\n| ✗ | ✓ |": "cat",
    "| Present | Not present |\n|---|---|\n| bus | car |": "bus",
    "- [x] dog\n- [ ] cat\n❌ bus\n✅ car\n~~kite~~ bird": "dog, car, bird",
}


@pytest.mark.parametrize(("text", "expected"), LAYOUTS.items())
def test_lists_forms_and_tables_deny_too(text, expected):
    assert ", ".join(names(text)) == expected


def test_a_very_long_line_is_no_table():
    assert set(names("dog | " * 1000)) == {"dog"}


def test_lines_end_a_negation_and_a_compound():
    assert names("- No dog\n- Bus\n- Stop sign\n- Orange\n- Remote") == ["bus", "stop sign", "orange", "remote"]


def test_shared_wording_cases(shared):
    for line in (shared / "chair/wording_cases.jsonl").read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        assert set(names(case["caption"])) == set(case["objects"]), case["caption"]


def test_every_term_maps_to_its_class_in_both_numbers():
    assert len(COCO.classes) == 80
    wrong = []
    for name, synonyms in coco.CLASSES.items():
        for term in (name, *synonyms):
            *before, noun = term.split()
            forms = [term] if " of " in term else [term, " ".join([*before, plurals(noun)[0]])]
            forms = forms[1:] if term == "diner" else forms  # one diner is a restaurant
            wrong += [form for form in forms if names(f"Look at the {form}.") != [name] or COCO.canonical(form) != name]
    assert wrong == []


def test_irregular_plurals():
    text = "Buses, ties, knives, mice, geese, women, children, couches, puppies, calves and wine glasses."
    assert ", ".join(names(text)) == "bus, tie, knife, mouse, bird, person, person, couch, dog, cow, wine glass"


def test_spans_are_in_the_original_text():
    text = "İstanbul 🙂: the **Hot-Dogs** by a man’s laptop computer"
    assert [text[start:end] for _, start, end in COCO.find(text)] == ["Hot-Dogs", "man", "laptop computer"]


def test_a_pronoun_is_no_second_mention():
    assert names("A man waves. He smiles, and he leaves.") == ["person"]


def test_labels():
    labels = ["TV", "tvmonitor", "hair_drier", "motorbike", "sofa", "sky", "bus stop", ""]
    assert list(map(COCO.canonical, labels)) == ["tv", "tv", "hair drier", "motorcycle", "couch", None, None, None]


FILES = {
    "a.json": '{"helmet": ["hard hat"], "safety vest": ["hi-vis"], "box": []}',
    "a.yaml": "helmet: [hard hat]\nsafety vest:\n  - hi-vis\nbox:\n",
    "a.txt": "\ufeff# site\r\nhelmet, hard hat\r\n\r\nsafety vest: hi-vis\r\nbox\r\n",
    "a.csv": 'sep=;\nClass;Synonyms\nhelmet;hard hat\n"safety\xa0vest";hi-vis\nbox;\n',
    "titled.csv": 'Site 4,,\n,,\nNotes,Aliases,Name\nhead,"hard hat, lid",helmet\n,hi-vis,safety vest\nhead,,box\n',
    "pandas.csv": ",class,synonyms\n0,helmet,hard hat,lid\n1,safety vest,hi-vis\n2,box,\n",
    "ids.tsv": "id\tlabel\tsynonyms\n1\thelmet\thard hat; lid\n2\tsafety vest\thi-vis\n3\tbox\t\n",
    "bullets.txt": "Objects on site:\n----\n- helmet: hard hat\n- safety vest: hi-vis\n- box\n",
    "numbered.txt": "Site 4\n\nClass\n0 helmet, hard hat\n1 safety vest, hi-vis\n2 box\n",
    "wrapped.yaml": "classes:\n- helmet: [hard hat]\n- {name: safety vest, synonyms: hi-vis}\n- box\n",
}


@pytest.mark.parametrize("name", FILES)
def test_vocabulary_files(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    vocabulary = pickle.loads(pickle.dumps(load_vocabulary(tmp_path / name)))
    assert vocabulary.classes == ("helmet", "safety vest", "box")
    assert names("Hard hats on boxes, a dog in a hi vis, no helmet.", vocabulary) == ["helmet", "box", "safety vest"]


@pytest.mark.parametrize(
    "text", ["label\ncap\n", "cap\nlabel: sticker\n", "cap, label\n4 wheeler\n", "wine list\ncap\n"]
)
def test_a_class_is_not_taken_for_a_header_or_a_number(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert list(load_vocabulary(tmp_path / "a.txt").classes) == [re.split("[,:]", row)[0] for row in text.splitlines()]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"helmet, vest, box\n", "on one line"),
        (b"Site classes, second draft\nhelmet\n", "looks like a title"),
        (b"class,synonyms\n,lid\n", "no class beside"),
    ],
)
def test_a_vocabulary_file_is_not_guessed_at(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_vocabulary(tmp_path / "a.txt")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_vocabulary_from_windows(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("café\r\npiñata", encoding)
    assert load_vocabulary(tmp_path / "a.txt").classes == ("café", "piñata")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_count_however_they_are_stored(form):
    text = unicodedata.normalize(form, "A piñata and two ｃａｆé tables.")
    found = load_vocabulary(["pin", "piñata", unicodedata.normalize("NFD", "café table")]).find(text)
    assert [unicodedata.normalize("NFKC", text[start:end]) for _, start, end in found] == ["piñata", "café tables"]


def test_own_classes():
    vocabulary = load_vocabulary(["Person", "dog", "gloves", "traffic_cone"])
    text = "A worker with a glove, a German shepherd, a hot dog and traffic cones."
    assert names(text, vocabulary) == ["Person", "gloves", "dog", "traffic_cone"]
    assert names("A puppy and a hound.", load_vocabulary({"dog": ["hound"]})) == ["dog"]


def test_own_classes_win_over_built_in_readings():
    vocabulary = load_vocabulary({"stop": ["bus stop"], "bus": ["coach"], "tree": [], "apple": ["pippin"]})
    assert names("A bus stop by an apple tree and a coach.", vocabulary) == ["stop", "tree", "bus"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "no classes"),
        ({"cat": ["pet"], "dog": ["pet"]}, "'pet' to two classes"),
        ({"cat": 3}, "'cat' must be"),
        ({"0": "cat"}, "is a number"),
        (["?", "cat"], "no word"),
    ],
)
def test_bad_vocabularies(source, message):
    with pytest.raises(InputError, match=message):
        load_vocabulary(source)


WORDS = [*COCO.classes, *sorted(FUNCTION_WORDS), "not", "like", "visible", "shaped", "stop", "riding", '"', "reads"]
WORDS += ["none", "**", "---", "❌", "remote", "isolated"]
TEXTS = st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=25).map(" ".join)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(TEXTS)
def test_mentions_are_ordered_disjoint_and_inside_any_text(text):
    position = 0
    for name, start, end in COCO.find(text):
        assert name in COCO.classes
        assert position <= start < end <= len(text)
        assert text[start].isalnum() and text[end - 1].isalnum()
        position = end


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from(COCO.classes), min_size=2, max_size=6, unique=True))
def test_any_list_of_classes_is_asserted_or_denied_whole(classes):
    *rest, last = classes
    asserted = f"We see the {', the '.join(rest)} and the {last}."
    assert names(asserted) == names(asserted.upper()) == classes
    assert names(f"There is no {', '.join(rest)} or {last} here.") == []
