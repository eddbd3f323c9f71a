"""What a segment's name says about its role and side.

A name counts only if every word of it is known. That keeps `liver_vessels`, `subclavian_artery_right` and
`Emphysema right upper half` out of the lung.
"""

import re
from dataclasses import dataclass

_ROLE_WORDS = {
    "tumor": "tumor tumors tumour tumours nodule nodules lesion lesions mass neoplasm gtv",
    "arteries": "artery arteries arterial",
    "veins": "vein veins venous",
    "vessels": "vessel vessels vesselmask vascular vasculature",
    "airways": "airway airways trachea bronchus bronchi bronchia bronchial tracheobronchial",
    "upper": "upper superior",
    "middle": "middle",
    "lower": "lower inferior",
    "lung": "lung lungs",
}
_ROLE_OF = {word: role for role, words in _ROLE_WORDS.items() for word in words.split()}
_SIDE_OF = {"right": "right", "r": "right", "rt": "right", "left": "left", "l": "left", "lt": "left"}
_SHORT = {
    "rul": "right upper lobe",
    "rml": "right middle lobe",
    "rll": "right lower lobe",
    "lul": "left upper lobe",
    "lll": "left lower lobe",
}
# Lung CT Analyzer divides each lung by density; together the classes are the lung.
_DENSITY_CLASSES = {"emphysema", "inflated", "infiltration", "collapsed"}
_FILLERS = {"of", "the", "and", "lobe", "pulmonary", "blood", "tree", "main", "mask", "label", "seg", "segmentation"}
_FILLERS |= {"mesh", "model", "surface", "lps", "ras"}
_SEGMENT_WORDS = {"apical", "apicoposterior", "posterior", "anterior", "lateral", "medial", "superior", "inferior"}
_SEGMENT_WORDS |= {"basal", "lingular", "lingula"}


@dataclass(frozen=True)
class Meaning:
    role: str
    side: str | None = None


def words_of(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return {part for word in re.findall(r"[^\W\d_]+", spaced) for part in _SHORT.get(word, word).split()}


def as_text(text: str) -> str:
    """For a table that may be opened in a spreadsheet, where these first characters would start a formula."""
    return "'" + text if text[:1] in tuple("=+-@\t\r") else text


def from_file_name(name: str) -> str:
    """Python keeps bytes of an old encoding as characters on which VTK and OpenCV abort."""
    return name.encode(errors="replace").decode()


def side_in(name: str) -> str | None:
    sides = {_SIDE_OF[word] for word in words_of(name) & _SIDE_OF.keys()}
    return sides.pop() if len(sides) == 1 else None


def meaning_of(name: str) -> Meaning | None:
    words = words_of(name)
    roles = {_ROLE_OF[word] for word in words & _ROLE_OF.keys()}
    if roles - {"lung"} == {"airways"}:
        words.discard("wall")
    if words - _ROLE_OF.keys() - _SIDE_OF.keys() - _DENSITY_CLASSES - _FILLERS:
        return None
    lobes = roles & {"upper", "middle", "lower"}
    contents = roles - lobes - {"lung"}
    if words & _DENSITY_CLASSES:
        if lobes and "lobe" not in words:  # a third of the lung by height, not a lobe
            return None
        roles.add("lung")
    found = contents or lobes or (set() if "lobe" in words else roles)
    if len(found) != 1:
        return None
    role = found.pop()
    return Meaning(role, side_in(name) or ("right" if role == "middle" else None))


def _terminology_words(entry: str) -> str:
    """The type, region and their modifiers, from Slicer's `context~category~type~modifier~context~region~modifier`."""
    codes = entry.split("~")
    return " ".join(code.split("^")[-1] for code in codes[2:4] + codes[5:7])


def meaning_for(name: str, terminology: str) -> Meaning | None:
    """By name, else by terminology. A margin cloned from a tumor keeps its terminology, so that makes no tumor."""
    coded = meaning_of(_terminology_words(terminology))
    return meaning_of(name) or (coded if coded and coded.role != "tumor" else None)


def is_segment(name: str) -> bool:
    """Whether it names a bronchopulmonary segment, as S3, RS10 or "right apical segment" do."""
    words, numbered = words_of(name), re.search(r"(?<![a-z])[rl]?s ?(10|[1-9])(?!\d)", name.casefold())
    others = {_ROLE_OF[x] for x in words & _ROLE_OF.keys()} - {"upper", "middle", "lower", "lung"}
    return not (others or "margin" in words) and bool(numbered or ("segment" in words and words & _SEGMENT_WORDS))


def is_further(name: str) -> bool:
    """Whether a file of this name is worth reading, though it has no role."""
    branch = re.fullmatch(r"[rl]?[abv] ?(10|[1-9])[a-c]?", name.casefold())
    return is_segment(name) or bool(branch or words_of(name) & {"node", "nodes", "lymph"})
