"""GridWorld.from_text: parsing of map formats, and error messages for invalid maps."""

import random
import unittest

import numpy as np

from demo import GridWorld, map_rows
from tests.demo.map_cases import EQUIVALENT_MAPS, INVALID_MAPS, VALID_MAPS
from tests.support import oracles
from tests.support.commands import MAPS

TITLE_LINES = [[], ["Homework two, harder version"], ["Maze for week 3"], ["Übung für Montag"]]
MUTATION_TEXTS = ["", *"SGH#._ \t\n\r,;\"'019+-eX\0\f\x85é迷٣²"]


def normalize_map(text):
    """Parse `text`, and return the map's rows with single spaces, joined by slashes."""
    env = GridWorld.from_text(text)
    return "/".join(" ".join(row.split()) for row in map_rows(env))


def serialize_randomly(rng, rows):
    """Return the map `rows` as text, in a random editor or spreadsheet format."""
    separator = rng.choice(["", " ", "   ", "\t", ",", ", ", ";"])
    floor_symbol = rng.choice(".F_")
    is_spreadsheet = separator in ("\t", ",", ";")
    edges = [rows[0], rows[-1], [row[0] for row in rows], [row[-1] for row in rows]]
    if is_spreadsheet and all(set(edge) != {"."} for edge in edges):  # a blank edge is ambiguous
        floor_symbol = rng.choice([floor_symbol, ""])
    quote = rng.choice(["", '"']) if is_spreadsheet else ""
    symbols = {".": floor_symbol, "H": rng.choice("HT")}
    lines = [
        separator.join(quote + symbols.get(cell, cell) + quote for cell in row) for row in rows
    ]
    indent = "" if separator == "\t" else rng.choice(["", "  "])
    padding = "" if separator == "\t" else rng.choice(["", "  "])
    lines = [indent + rng.choice([str.lower, str.upper])(line) + padding for line in lines]
    lines.insert(rng.randint(0, len(lines)), "")
    title_lines = rng.choice(TITLE_LINES)
    byte_order_mark = rng.choice(["", "\ufeff"])
    newline = rng.choice(["\n", "\r\n", "\r"])
    trailing_lines = [""] * rng.randrange(3)
    return byte_order_mark + newline.join([*title_lines, *lines, *trailing_lines])


class ValidMapTest(unittest.TestCase):
    def test_from_text_with_random_format_returns_same_map(self):
        rng = random.Random(5)
        for _ in range(600):
            rows = oracles.generate_map(rng)
            text = serialize_randomly(rng, rows)
            with self.subTest(text=text):
                self.assertEqual(normalize_map(text), "/".join(rows).replace("H", "T"))

    def test_from_text_accepts_row_sequence_and_rejects_nested_list(self):
        for rows in (["S.", "#G"], ("S.\n", "#G\n"), np.array(["S .", "# G"])):
            self.assertEqual(normalize_map(rows), "S./#G")
        self.assertRaisesRegex(ValueError, "must be one string", normalize_map, [["S", "G"]])

    def test_from_text_with_edge_case_format_returns_expected_map(self):
        expected_maps = {
            "S\n_\n_\nG": "S/././G",
            "S     G": "SG",
            "S . 5\n. # -0.5": "S . +5/. # -0.5",
            "S . 1e2\n. . \u22123": "S . +100/. . -3",
            "S;;2,5\n;#;-1": "S . +2.5/. # -1",
            "S\n.\n10": "S/./+10",
            "S;;0,125": "S . +0.125",
            "S,.,1.000": "S . +1",
            "5 6 7\n. S .": "+5 +6 +7/. S .",
            "From S to G\nS . . G": "S..G",
            "[Draft] my maze\nS.G": "S.G",
            '"4x4": [\n  "SF",  # top\n  "HG"\n],': "S./TG",
            "Lab one,,,\n,,,\n,S,.,\n,.,G,\n,,,": "S./.G",
            "\tS..\n\t..G": "S../..G",
            "S\u00a0.\u00a0G": "S.G",
            "######\n#S # #\n#   G#\n######": "######/#S.#.#/#...G#/######",
            "Small maze\n  #####\n   S  #\n  ###G#": "#####/.S..#/###G#",
            "####\n#S.#  \n #.G#\n####": "####/#S.#/#.G#/####",
        }
        for text, expected in expected_maps.items():
            with self.subTest(text=text):
                self.assertEqual(normalize_map(text), expected)

    def test_sample_maps_have_expected_shapes(self):
        shapes = {
            path.stem: GridWorld.from_text(path.read_text()).shape for path in MAPS.glob("*.txt")
        }
        expected = {
            "default": (10, 10),
            "frozenlake-4x4": (4, 4),
            "frozenlake-8x8": (8, 8),
            "lure": (10, 10),
            "maze": (9, 15),
            "russell-norvig": (3, 4),
            "two-exits": (5, 6),
        }
        self.assertEqual(shapes, expected)

    def test_from_text_at_default_size_adds_no_default_terminals(self):
        env = GridWorld.from_text((MAPS / "lure.txt").read_text().replace("G", "."))
        self.assertEqual(dict(env.terminals), {(0, 9): 1})

    def test_from_text_accepts_at_most_10000_cells(self):
        self.assertEqual(GridWorld.from_text("S" + "." * 9998 + "G").n_states, 10_000)
        self.assertRaisesRegex(ValueError, "10,000", GridWorld.from_text, "S" + "." * 9999 + "G")


class InvalidMapTest(unittest.TestCase):
    def test_from_text_with_invalid_map_reports_cause(self):
        error_patterns = {
            "": "map is empty",
            "Only a title\n": "map is empty",
            "Two words\n\nS...\n..G": "line 4 has 3 cells.* 4",
            "S..\nG.S": r"\(0, 0\) and \(1, 2\)",
            "..G": "start S",
            "S.T": "no goal",
            "S.#\n.#G": "no goal .* is reachable",
            "STG": "no goal .* is reachable",
            "S..\n.xG": "line 2.*'x'.*# wall",
            "S 1 0 G": "line 1.*'0'.*nonzero reward",
            "S inf G": "line 1.*'inf'",
            "S 1e999 G": "line 1.*reward",
            "S;1,000;G": "line 1.*'1,000'",
            "S..\n.5G": "line 2.*separators",
            "FFFq\nSFFG": "line 1.*'q'",
            ". . wall .\nS . . G": "line 1.*'wall'",
            "Maze\nS..G": "line 1.*title needs two words",
            "S . .\n. . G\nS = start, G = goal": "any comma",
            "S . . 0,5\n. . . G": "any comma",
            "S;.;.\n.;;G": "line 2.*empty.*expected a symbol",
            "S #\n  G": r"line 2.*use \. for floor",
            "#####\n#S G\n#####": "line 2 has 4 cells",
            "0 1 2\nS . G": "line 1 looks like labels",
            "S . G\n1 2 3": "line 2 looks like labels",
            ",A,B\n1,S,G": "line 1 looks like labels",
            "S,,\n,cliff,G": "line 2.*'cliff'",
            "wall trap\nS G": "line 1.*'wall'",
            "big rock,#,G\nS,,": "line 1.*'big rock'",
            "S,,#\n\n,H\n,,G": "line 2 is empty",
            "S,,,#\n,H,\n,,,G": "line 2 has 3 cells",
            "S\t\t1.500": "line 1.*thousand",
            "['SF', 'FG'": "Python list",
            "S\0.\0G\0": "UTF-8",
        }
        for text, pattern in error_patterns.items():
            with self.subTest(text=text):
                self.assertRaisesRegex(ValueError, pattern, GridWorld.from_text, text)

    def test_from_text_with_mutated_map_round_trips_or_raises_value_error(self):
        rng = random.Random(6)
        parsed_count = 0
        for _ in range(3000):
            characters = list(serialize_randomly(rng, oracles.generate_map(rng, 4)))
            for _ in range(rng.randint(1, 3)):
                index = rng.randrange(len(characters) + 1)
                characters[index : index + rng.randrange(2)] = rng.choice(MUTATION_TEXTS)
            text = "".join(characters)
            try:
                env = GridWorld.from_text(text)
            except ValueError as error:
                self.assertEqual(len(str(error).splitlines()), 1)
                continue
            parsed_count += 1
            reparsed_env = GridWorld.from_text("\n".join(map_rows(env)))
            self.assertEqual(map_rows(reparsed_env), map_rows(env), repr(text))
        self.assertGreater(parsed_count, 100)

    def test_from_text_with_invalid_symbol_in_any_cell_raises(self):
        rng = random.Random(7)
        for _ in range(300):
            rows = oracles.generate_map(rng)
            row, col = rng.choice(oracles.find_cells(rows, "SGH#."))
            rows[row] = rows[row][:col] + rng.choice("AXO0?é") + rows[row][col + 1 :]
            text = serialize_randomly(rng, rows)
            with self.subTest(text=text):
                self.assertRaises(ValueError, GridWorld.from_text, text)


class MapCasesTest(unittest.TestCase):
    def test_equivalent_files_parse_to_same_map(self):
        for text in EQUIVALENT_MAPS:
            with self.subTest(text=text):
                self.assertEqual(normalize_map(text), "S..#/.T../...G")

    def test_valid_files_parse_to_expected_maps(self):
        for text, expected in VALID_MAPS.items():
            with self.subTest(text=text):
                self.assertEqual(normalize_map(text).replace(" ", ""), expected)

    def test_invalid_files_raise_error_with_cause(self):
        for text, pattern in INVALID_MAPS.items():
            with self.subTest(text=text):
                self.assertRaisesRegex(ValueError, pattern, normalize_map, text)
