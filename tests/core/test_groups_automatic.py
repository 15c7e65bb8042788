import pytest

from conform_core.groups import resolve_groups
from conform_core.groups.choice import MAX_PARTS, MAX_SUBJECTS

TWO_GIRLS = "mira: silver hair; green eyes; red dress / noor: black hair; amber eyes; blue suit"
TAGS = {
    "masterpiece, 2girls, BREAK mira, silver hair, green eyes, red dress, BREAK noor, black hair, amber eyes, "
    "blue suit": TWO_GIRLS,
    "masterpiece\n2girls, mira, silver hair, green eyes, red dress\n"
    "2girls, noor, black hair, amber eyes, blue suit": TWO_GIRLS,
    "1girl, mira, silver hair, green eyes, red dress\n1girl, noor, black hair, amber eyes, blue suit": (
        "1girl: silver hair; green eyes; red dress / 1girl: black hair; amber eyes; blue suit"
    ),
    "2girls, mira, silver hair, green eyes, red dress, noor, black hair, amber eyes, blue suit": TWO_GIRLS,
    "2girls, red hair\n2girls, blue hair": "2girls: red hair / 2girls: blue hair",
    "1girl, red hair, 1boy, blue hair": "1girl: red hair / 1boy: blue hair",
    "2girls, park | girl, pink hair | girl, green hair": "girl: pink hair / girl: green hair",
    "2boys\n[left] red hair, cap\n[right] blue hair": ": red hair; cap @left / : blue hair @right",
    "1girl, solo, yuna \\(sky forge\\), sky forge, silver hair, long hair, green eyes": (
        "1girl: silver hair; green eyes"
    ),
    "red dress, 1girl, witch, umbrella,\nlong hair BREAK\nblue boots": "1girl: red dress; long hair; blue boots",
    "2boys, arlo, benn, blonde hair, black shirt, red jacket": "2boys @2",
    "2girls, multiple girls,\nblonde hair, black hair,\nred dress, blue dress": "2girls @2",
    "1girl, 1boy, couple, red hair, blue shirt": "1girl / 1boy",
    "2girls, (1girl, red hair), (1girl, black hair)": "1girl: red hair / 1girl: black hair",
    "2girls, one with red hair, one with blue hair": ": red hair / : blue hair",
    "1girl, silver_hair, black cat, looking at viewer": "1girl: silver hair / black cat",
    "masterpiece, very cute fox, soft lighting, 85mm, fashion photography, by Jan Steen, owl": "fox / owl",
    "score_9, BREAK (red:1.3) ((cat)), <lora:blue_dog:1> embedding:cow, @some_fox, artist:owl": "red cat",
    "cat\r\nblue dog\r\nfox": "cat / blue dog / fox",
}
OWNERS = {
    "Mira has silver hair and wears a red dress. Beside her, Noor has black hair. She wears a blue suit.": (
        "Mira: silver hair; red dress / Noor: black hair; blue suit"
    ),
    "Rose and Amber sit on a bench. Rose wears a green coat and Amber wears a white coat.": (
        "Rose: green coat / Amber: white coat"
    ),
    "a man in a black suit and a woman in a white dress": "man: black suit / woman: white dress",
    "A man greets a woman. His coat is green, and her hat is red.": "man: coat green / woman: hat red",
    "A boy and a girl. The girl's scarf is red. He holds a blue kite.": "boy: blue kite / girl: scarf red",
    "Ada, a tall woman with red hair, talks to a man who wears a cap": "Ada: red hair / man: cap",
    "Two girls. The girl on the left has red hair, the girl on the right has blue hair.": (
        "girl: red hair @left / girl: blue hair @right"
    ),
    "Two men at a bar. One wears a red shirt, the other has a blue cap.": ": red shirt / : blue cap",
    "Character 1: a knight in a red cape. Character 2: a red-haired witch": "knight: red cape / red-haired witch",
    "On the left is Mira, who has silver hair. On the right is Noor, with black hair.": (
        "Mira: silver hair @left / Noor: black hair @right"
    ),
    "a panda in a wizard's hat beside a girl named Lily": "panda: hat / girl",
    "a man and a woman wearing red hats": "man / woman",
    "a woman holding a black cat": "woman / black cat",
    "a red hat on a dog and a blue cat": "dog: red hat / blue cat",
    "a red sports car with black wheels": "red sports car: black wheels",
    "a red car with black wheels and a blue bus": "red car: black wheels / blue bus",
    "a bottle with a galaxy inside it": "bottle: galaxy",
    "a ship in a bottle": "ship",
    "a cat with a red cap and a blue coat": "cat: red cap; blue coat",
    "a cat with a red cap and a dog with a blue coat": "cat: red cap / dog: blue coat",
    "a person and a tie": "person / tie",
    "a bird and green glasses": "bird / green glasses",
}
THINGS = {
    "a cat and a dog": "cat / dog",
    "a zorblax and a green quux": "zorblax / green quux",
    "a red square and a white cross": "red square / white cross",
    "a white wine glass and a brown dining table": "white wine glass / brown dining table",
    "a green tumbleweed, a red sled and a blue car": "green tumbleweed / red sled / blue car",
    "a tall, thin man and a black and white cat": "tall thin man / black white cat",
    "a horse made of driftwood and a woman in red": "horse driftwood / woman red",
    "a pair of boots beside a bowl of soup": "boots / bowl soup",
    "a cosmetics mirror and a vanilla frozen yogurt": "cosmetics mirror / vanilla frozen yogurt",
    "a piñata and a crème brûlée": "piñata / crème brûlée",
    "The van is yellow and the mug is dark green.": "van yellow / mug dark green",
    "A dog naps near a fireplace. The dog is black and tan.": "dog black tan / fireplace",
    "a player kicks a ball towards the camera; the white ball spins": "player / white ball",
    "a #1F4E79 sofa and a #E07A1F armchair": "1F4E79 sofa / E07A1F armchair",
    "Change the sofa in image 1 to red and the armchair in image 2 to blue.": "sofa red / armchair blue",
}
LEFT_OUT = {
    "a lighthouse on a cliff, dark clouds": "lighthouse",
    "a woman in a forest": "woman",
    "a red cat and a blue dog, no hat, without glasses, no people": "red cat / blue dog",
    "a cat and a dog, no cars, bikes or people": "cat / dog",
    "a cat without a hat and a dog that isn't wearing a coat": "cat / dog",
    "a red cat and a blue dog, (green hat:-1.5), (umbrella:0), ((owl):0.0)": "red cat / blue dog",
    "a red cat and a blue dog\nNegative prompt: owl, fox": "red cat / blue dog",
    "The picture captures a fox, evoking nostalgia, with great precision. It needs a festive mood.": "fox",
    "a cloud shaped like a rabbit and a man as tall as a tree": "man",
    'a sign that says "blue moon" and a cat 🐶': "sign / cat",
    "Replace the cat with a dog and remove the lamp": "dog",
    "Turn the cat into a tiger": "tiger",
    'signs in Hong Kong that say "OPEN" "HAPPY HAIR", and a woman with an unseen man': "signs / woman",
    "a woman holding a photo of a dog": "woman",
    "a lamp in a tidy, cosy room, from a driver's perspective": "lamp",
    "a flower resembling the face of a cat": "flower",
    "a 3D model of the man in Figure 2": "man",
    "You are a helper that draws pictures from user prompts. <Prompt Start> a red cat and a blue dog": (
        "red cat / blue dog"
    ),
    '{"main_description": "two mugs", "items": [{"desc": "a red mug"}, {"desc": "a blue mug"}]}': "red mug / blue mug",
    '{"subject": "a fox and an owl", "negative_prompt": "a dog", "camera": {"lens": "a prime"}}': "fox / owl",
}
PLACES = {
    "a cat to the left of a dog": "cat @left / dog @right",
    "a cat with a red cap to the left of a dog with a blue cap": "cat: red cap @left / dog: blue cap @right",
    "a photo of a purple orange right of two traffic lights": "purple orange @right / traffic lights @left @2",
    "a cat sits on top of a box": "cat @top / box @bottom",
    "Under a lamp, a cat sleeps.": "lamp @top / cat @bottom",
    "a cat on the left, a fox in the middle and on the right a dog": "cat @left / fox @centre / dog @right",
    "On the left, a cat. On the right is a dog.": "cat @left / dog @right",
    "a kite in the top-left corner of the picture": "kite @top @left",
    "a woman in a red dress stands on the right": "woman: red dress @right",
    "a cat left of a fox, and the fox left of a dog": "cat @left / fox / dog @right",
    "a woman with a cup in her left hand, lit from the left, looking to the right": "woman: cup",
    "a cake with a cherry on top": "cake: cherry",
    "a cat in the middle of a road under a blue sky": "cat",
    "a vase on the top shelf": "vase / top shelf",
}
COUNTS = {
    "three foxes": "foxes @3",
    "2 sheep and Five red apples": "sheep @2 / red apples @5",
    "three green apples and a red apple": "green apples @3 / red apple",
    "two pairs of boots": "boots",
    "a 3 year old boy with two red balloons": "year old boy: red balloons",
    "twenty two cats": "cats",
}
CASES = TAGS | OWNERS | THINGS | LEFT_OUT | PLACES | COUNTS


def found(prompt):
    return " / ".join(subject.label for subject in resolve_groups(prompt).scene.subjects)


@pytest.mark.parametrize("prompt", CASES)
def test_a_prompt_gives_its_scene_and_so_does_that_pasted_back(prompt):
    assert found(prompt) == CASES[prompt]
    automatic = resolve_groups(prompt)
    assert resolve_groups(prompt, automatic.text).scene.subjects == automatic.scene.subjects


@pytest.mark.parametrize(
    ("prompt", "nouns"),
    [
        ("a brown teddy bear and a bowl of soup", ["teddy bear", "bowl"]),
        ("a green orange and a van that is red", ["orange", "van"]),
        ("a red-haired girl with long silver hair", ["girl", "hair"]),
    ],
)
def test_nouns_are_the_words_that_name(prompt, nouns):
    phrases = [phrase for subject in resolve_groups(prompt).scene.subjects for phrase in subject.phrases]
    assert [" ".join(word.text for word in phrase.nouns) for phrase in phrases] == nouns


@pytest.mark.parametrize("gap", ["  ", "\t", "\u00a0", "\n", "\r\n"])
def test_case_and_spacing_change_nothing(gap):
    assert found("A Red Cat AND A BLUE DOG".replace(" ", gap)) == "Red Cat / BLUE DOG"


def test_the_cap_drops_parts_before_characters():
    kinds = ["man", "woman", "boy", "girl", "cat", "dog"]
    prompt = ". ".join(f"A {kind} wears a hat, a belt, a red coat and blue boots" for kind in kinds)
    assert found(prompt) == " / ".join(f"{kind}: red coat; blue boots" for kind in kinds)
    assert (len(kinds), 2 * len(kinds)) == (MAX_SUBJECTS, MAX_PARTS)


def test_too_many_subjects_keep_the_characters_and_those_with_colours():
    prompt = "a cup, a fork, a jar, a vase, a drum, a bell, a red kite, a fox"
    assert found(prompt) == "cup / fork / jar / vase / red kite / fox"
    assert "8 subjects" in resolve_groups(prompt).note


def test_a_count_that_is_not_acted_on_is_told():
    resolved = resolve_groups("seven cats and a dog")
    assert resolved.text == "cats\ndog"
    assert "count of 7" in resolved.note


@pytest.mark.parametrize("wildcard", ["__hairstyle__", "{a red cat|a blue dog}"])
def test_an_unexpanded_wildcard_is_left_out_with_a_note(wildcard):
    resolved = resolve_groups(f"a fox, {wildcard}, an owl")
    assert resolved.text == "fox\nowl"
    assert "wildcard" in resolved.note


@pytest.mark.parametrize(
    "prompt",
    [
        "un gato rojo y un perro azul",
        "ein roter Rucksack und ein grüner Koffer",
        "un chat noir et un chien blanc",
        "czerwony plecak i zielona walizka",
        "красный кот и синяя собака",
        "红色的背包和绿色的手提箱",
    ],
)
def test_another_language_gets_a_note_and_no_guess(prompt):
    resolved = resolve_groups(prompt)
    assert (resolved.groups, resolved.text) == ((), "none")
    assert "English only" in resolved.note


def test_a_mixed_prompt_keeps_its_english_groups_and_says_so():
    prompt = "red cat, 背包, blue dog"
    assert found(prompt) == "red cat / blue dog"
    assert "skipped" in resolve_groups(prompt).note


@pytest.mark.parametrize("prompt", ["", "a red cat", "best quality, 8k", "красный кот", "__cat__"])
def test_nothing_to_guide_comes_with_one_remedy(prompt):
    assert resolve_groups(prompt).note.count("write the groups yourself") == 1


@pytest.mark.parametrize("prompt", ["a cat and a dog", "three foxes", "a cat on the left"])
def test_a_scene_that_is_guided_whole_has_no_note(prompt):
    assert resolve_groups(prompt).note == ""
