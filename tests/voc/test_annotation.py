import random
import re
import unicodedata

import pytest

from gpubox import voc
from gpubox.voc import VOC_LABELS, AnnotationError, AnnotationWarning, parse_voc_annotation
from gpubox.voc._xml import MAX_BYTES, MAX_DEPTH
from tests.voc.files import obj, write, xml

CLEAN = xml(obj())
DOG = {"class_id": 12, "bbox": [10.0, 20.0, 50.0, 40.0], "difficult": 0}
PART = obj("head", (1, 1, 5, 5)).replace("object", "part")


@pytest.fixture
def parse(tmp_path):
    def parse(content, *args, **options):
        return parse_voc_annotation(write(tmp_path / "a.xml", content), *args, **options)

    return parse


def test_result_in_full(parse):
    content = xml(obj("person", (174, 101, 349, 351)), size=(486, 500), filename="2007_000027.jpg")
    assert parse(content, ["person"]) == {
        "image_path": "2007_000027.jpg",
        "width": 486,
        "height": 500,
        "objects": [{"class_id": 1, "bbox": [173.0, 100.0, 348.0, 350.0], "difficult": 0}],
    }


SAME_AS_CLEAN = {
    "parts": xml(obj(extra=PART * 2)),
    "tag order": "<annotation><object><bndbox><ymax>41</ymax><xmax>51</xmax><ymin>21</ymin>"
    "<xmin>11</xmin></bndbox><name>dog</name></object>"
    "<size><height>50</height><width>100</width></size></annotation>",
    "upper case": CLEAN.upper(),
    "floats": xml(obj(box=("11.0", "2.1e1", "+51", "41.")), size=("100.0", "50.0")),
    "white space": "\r\n " + CLEAN.replace(">", ">\r\n\t"),
    "blank line first": '\n<?xml version="1.0"?>' + CLEAN,
    "attributes": re.sub(r"<(\w+)>", r'<\1 verified="yes">', CLEAN),
    "namespace": CLEAN.replace("<annotation>", '<annotation xmlns="urn:voc">'),
    "prefixes": re.sub(r"<(/?)", r"<\1v:", CLEAN).replace(">", ' xmlns:v="urn:voc">', 1),
    "text between tags": CLEAN.replace("<xmin>", "left <?tool x?><xmin>"),
    "utf-32": CLEAN.encode("utf-32"),
    "comment and cdata": CLEAN.replace("dog", "<!-- good --><![CDATA[dog]]>"),
    "doctype": "<!DOCTYPE annotation>" + CLEAN,
    "polygon beside the box": xml(obj(extra="<polygon><x1>1</x1></polygon>")),
    "utf-8 bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "many tags": xml(obj(extra="<note>1</note>" * MAX_DEPTH)),
}


@pytest.mark.parametrize("kind", SAME_AS_CLEAN)
def test_harmless_oddities_read_as_the_clean_file(parse, kind):
    expected = {"image_path": "a.jpg", "width": 100, "height": 50, "objects": [DOG]}
    assert parse(SAME_AS_CLEAN[kind]) == expected


def test_mixed_letter_case_keeps_the_order_of_objects(parse):
    content = xml(obj("cat"), obj("dog").replace("object", "Object"), obj("cow"))
    assert [o["class_id"] for o in parse(content)["objects"]] == [8, 12, 10]


@pytest.mark.parametrize(
    ("text", "expected"), [("", 0), ("Unspecified", 0), ("true", 1), ("False", 0), ("1", 1)]
)
def test_difficult(parse, text, expected):
    (found,) = parse(xml(obj(extra=f"<difficult>{text}</difficult>")))["objects"]
    assert found["difficult"] == expected


def test_nothing_is_repaired(parse):
    result = parse(xml(obj(box=(0, 5, 900, 5)), size=None))
    assert (result["width"], result["height"]) == (0, 0)
    assert result["objects"][0]["bbox"] == [-1, 4, 899, 4]
    assert parse("<annotation/>")["objects"] == []


def test_origin(parse):
    assert parse(CLEAN, origin=0)["objects"][0]["bbox"] == [11, 21, 51, 41]


BAD = {
    r"object 2: <xmax> 8 is less than <xmin> 60.*width": xml(obj(), obj(box=(60, 1, 8, 9))),
    "object 1: <ymax> 2 is less than <ymin> 9": xml(obj(box=(1, 9, 8, 2))),
    "<ymin> is '1,5', which is not a number": xml(obj(box=(1, "1,5", 8, 9))),
    "<xmin> is 'NaN'": xml(obj(box=("NaN", 1, 8, 9))),
    "<xmax> is 'inf'": xml(obj(box=(1, 1, "inf", 9))),
    "<xmin> is missing or empty": xml(obj(box=("", 1, 8, 9))),
    "object 1: <name> is missing": xml(obj(" ")),
    "object 2: <name> is missing": xml(obj(), "<object/>"),
    "only a <polygon>": xml("<object><name>dog</name><polygon><x>1</x></polygon></object>"),
    "only a <robndbox>": xml(obj().replace("bndbox", "robndbox")),
    "<bndbox> appears 2 times": xml(obj(extra="<bndbox/>")),
    "<bndbox> holds the text '1 2'": xml("<object><name>dog</name><bndbox>1 2</bndbox></object>"),
    "<name> holds other tags": CLEAN.replace("dog", "<b>dog</b>"),
    "<difficult> is 'maybe'": xml(obj(extra="<difficult>maybe</difficult>")),
    "<width> is -5": xml(size=(-5, 5)),
    "<object> inside <objects>": xml(f"<objects>{obj()}</objects>"),
    "<object> inside <b>": xml(f"<a><b>{obj()}</b></a>"),
    "<object> inside <object>": xml(obj(extra=obj())),
    "root element is <annotations>": "<annotations><image/></annotations>",
    "the file is empty": " \n",
    "broken XML.*line 1": CLEAN[:-5],
    "broken XML.*column 1": b"\0" * 64,
    "line 1 has a bare &": CLEAN.replace("dog", "C&A 图"),
    "four corners": xml("<object><name>a</name><bndbox><x0>1</x0><x3>2</x3></bndbox></object>"),
    "entity declarations": '<!DOCTYPE a [<!ENTITY e "dog">]>' + CLEAN.replace("dog", "&e;"),
    "entity.*not allowed": '<!DOCTYPE a [<!ENTITY e "dog">]>' + xml(obj() * MAX_DEPTH),
    "broken XML.*undefined entity": '<!DOCTYPE a SYSTEM "a.dtd">' + CLEAN.replace("dog", "&e;"),
    "nested deeper than": "<annotation>" + "<a>" * 1_000_000,
    "cannot decode.*encoding=": '<?xml version="1.0" encoding="klingon"?>' + CLEAN,
}


@pytest.mark.parametrize("cause", BAD)
def test_errors_name_file_and_cause(parse, cause):
    with pytest.raises(AnnotationError, match=rf"a\.xml: .*{cause}"):
        parse(BAD[cause])


def test_size_limit(parse):
    with pytest.raises(AnnotationError, match="larger than the limit of 16 MiB"):
        parse(CLEAN + " " * MAX_BYTES)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("encoding", ["gbk", "shift_jis"])
def test_multi_byte_encodings_are_declared_or_named(parse, encoding, declared):
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>' if declared else ""
    content = (declaration + xml(obj("羊"))).encode(encoding)
    assert parse(content, ["犬", "羊"], encoding=encoding)["objects"][0]["class_id"] == 2
    if declared:
        assert parse(content, ["羊"])["objects"][0]["class_id"] == 1
    else:
        with pytest.raises(AnnotationError, match="encoding="):
            parse(content, ["羊"])


def test_names_are_compared_in_one_form(parse):
    content = xml(obj(unicodedata.normalize("NFD", " CAFÉ ")), obj("Straße"), obj("C\xa0&A"))
    objects = parse(content, {"café": 7, " STRASSE": 7, "c &a": 2})["objects"]
    assert [o["class_id"] for o in objects] == [7, 7, 2]


def test_other_classes_are_skipped_with_a_warning(parse):
    with pytest.warns(AnnotationWarning, match="unicorn"):
        assert parse(xml(obj("unicorn"), obj()))["objects"] == [DOG]


def test_default_labels():
    assert list(VOC_LABELS) == sorted(VOC_LABELS)
    assert (VOC_LABELS["aeroplane"], VOC_LABELS["person"], len(VOC_LABELS)) == (1, 15, 20)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"classes": "dog"}, TypeError, "list of names"),
        ({"classes": {"dog", "cat"}}, TypeError, "list of names"),
        ({"classes": {"dog": 0}}, ValueError, "0 is background"),
        ({"classes": {"dog": 1.5}}, ValueError, "whole numbers"),
        ({"classes": {1: "dog"}}, ValueError, "must be names"),
        ({"classes": ["dog", "Dog"]}, ValueError, "twice"),
        ({"origin": 2}, ValueError, "origin must be 0 or 1"),
        ({"encoding": "klingon"}, ValueError, "unknown text encoding"),
    ],
)
def test_bad_options(parse, options, error, message):
    with pytest.raises(error, match=message):
        parse(CLEAN, **options)


def mutate(content, rng):
    tokens = re.findall(rb"<[^>]*>|[^<]+", content)
    splices = [b"", b"\0", b"\xff", b"&", b"&#27;", b"-1", b"1e999", b"1e300", b"0", b"<a/>", b"\n"]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        element = b"".join(tokens[at : at + 3])
        if rng.random() < 0.5:
            tokens[at] = rng.choice([*splices, rng.choice(tokens), rng.randbytes(2)])
        else:
            tokens[at : at + 3] = [rng.choice([b"", element * 2, b"<a>%s</a>" % element])]
    return b"".join(tokens)


@pytest.mark.filterwarnings("ignore::gpubox.voc.AnnotationWarning")
def test_mutated_files_give_sound_boxes_or_an_annotation_error(tmp_path):
    rng = random.Random(0)
    seed = xml(obj(extra="<difficult>1</difficult>"), obj("cat", extra=PART), filename="a.jpg")
    seed = ('<?xml version="1.0" encoding="utf-8"?>' + seed).encode()
    read = 0
    for _ in range(2000):
        path = write(tmp_path / "a.xml", mutate(seed, rng))
        try:
            parse_voc_annotation(path)
            boxes, _ = voc.load(path, ["dog", "cat"]).batch([0])
        except AnnotationError:
            continue
        read += 1
        assert ((boxes >= 0) & (boxes <= 1)).all()
        assert (boxes[..., 2:] > boxes[..., :2]).all()
    assert 50 < read < 1950
