"""Which of COCO's 80 classes a subject belongs to."""

from ..records import Subject


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


# DETR's labels also list hat, shoe, eye glasses and others that COCO never annotated, and that it cannot find.
CLASSES = _names("""
    airplane, apple, backpack, banana, baseball bat, baseball glove, bear, bed, bench, bicycle, bird, boat, book,
    bottle, bowl, broccoli, bus, cake, car, carrot, cat, cell phone, chair, clock, couch, cow, cup, dining table, dog,
    donut, elephant, fire hydrant, fork, frisbee, giraffe, hair drier, handbag, horse, hot dog, keyboard, kite, knife,
    laptop, microwave, motorcycle, mouse, orange, oven, parking meter, person, pizza, potted plant, refrigerator,
    remote, sandwich, scissors, sheep, sink, skateboard, skis, snowboard, spoon, sports ball, stop sign, suitcase,
    surfboard, teddy bear, tennis racket, tie, toaster, toilet, toothbrush, traffic light, train, truck, tv, umbrella,
    vase, wine glass, zebra
""")
_SYNONYMS = {
    "airplane": "aeroplane, airliner, plane",
    "backpack": "back pack, rucksack",
    "bicycle": "bike",
    "bird": "chick, crow, duck, eagle, goose, owl, parrot, pigeon, seagull, sparrow, swan",
    "boat": "canoe, sailboat, ship, yacht",
    "car": "automobile, sedan, taxi",
    "cat": "kitten, kitty",
    "cell phone": "cellphone, mobile phone, phone, smartphone",
    "chair": "armchair",
    "couch": "sofa",
    "cow": "bull, calf, cattle",
    "cup": "mug, teacup",
    "dining table": "table",
    "dog": "beagle, chihuahua, labrador, poodle, puppy, retriever",
    "donut": "doughnut",
    "fire hydrant": "hydrant",
    "hair drier": "hair dryer, hairdryer",
    "handbag": "purse",
    "horse": "foal, pony",
    "hot dog": "hotdog",
    "laptop": "laptop computer",
    "microwave": "microwave oven",
    "motorcycle": "motor bike, motorbike",
    "mouse": "computer mouse",
    "person": "boy, child, girl, kid, lady, man, woman",
    "potted plant": "house plant, houseplant",
    "refrigerator": "fridge",
    "remote": "remote control",
    "sheep": "lamb",
    "skis": "ski",
    "sports ball": "baseball, basketball, football, soccer ball, tennis ball, volleyball",
    "teddy bear": "stuffed bear, teddy",
    "tennis racket": "tennis racquet",
    "tie": "necktie",
    "truck": "lorry",
    "tv": "television",
    "wine glass": "wineglass",
}
# COCO's mouse is the computer's, and the others only end in the name of a class.
_OTHER_THINGS = _names("""
    mouse, cable car, flower bed, garden bed, ginger bread man, gingerbread man, gummy bear, koala bear, piano keyboard,
    prairie dog, river bed, sea cow, sea horse, snow man, toilet bowl, train car
""")
_CLASS_OF: dict[str, str | None] = {
    **{name: name for name in CLASSES},
    **{synonym: name for name, synonyms in _SYNONYMS.items() for synonym in _names(synonyms)},
    **dict.fromkeys(_OTHER_THINGS),
}


def coco_class(subject: Subject) -> str | None:
    """By the longest known ending: a "teddy bear" is no bear, but a "polar bear" is one."""
    # The grouper takes the "potted" of "potted plant" and the "dining" of "dining table" for attributes.
    words = " ".join((*subject.attributes, subject.noun.partition(" of ")[0])).replace("-", " ").split()
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return next((_CLASS_OF[ending] for ending in endings if ending in _CLASS_OF), None)
