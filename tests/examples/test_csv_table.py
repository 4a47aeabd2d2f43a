"""The CSV reader that the roster, the gradebook and the MDP tables share."""

import csv
import io
import random
import tempfile
import unittest
from pathlib import Path

import demo
from examples.common.csv_table import MAX_HEADER_LINE, read_csv_table


class CsvTableTest(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "table.csv"

    def read_table(self, text, encoding="utf-8"):
        self.path.write_bytes(text.encode(encoding))
        return read_csv_table(self.path, lambda cells: "id" in cells, "the column 'id'")

    def test_reader_with_saved_variants_returns_same_cells(self):
        variants = [
            'id,name\n1,"Lee, Ann"\n',
            "\ufeffid;name\r\n1;Lee, Ann\r\n;\r\n",
            "id\tname\r1\tLee, Ann",
            ' id , name \n\n 1 , "Lee, Ann" \n',
            'Roster, spring\n\n"id";"name"\n"1";"Lee, Ann"\n',
        ]
        for text in variants:
            with self.subTest(text=text):
                table = self.read_table(text)
                self.assertEqual(table.header.cells, ["id", "name"])
                self.assertEqual([row.cells for row in table.iter_rows()], [["1", "Lee, Ann"]])

    def test_line_number_after_multiline_cell_counts_physical_lines(self):
        table = self.read_table('Title\nid,note\n1,"a\nb"\n\n2,c\n')
        self.assertEqual(table.header.line_number, 2)
        self.assertEqual([row.line_number for row in table.iter_rows()], [3, 6])

    def test_table_with_random_cells_round_trips(self):
        rng = random.Random(0)
        for _ in range(200):
            delimiter = rng.choice(",;\t")
            rows = [["Title"], [], ["id", "a", "b"]]
            for _ in range(4):
                rows.append(["".join(rng.choices('xé ,;\t"\n\f', k=3)) for _ in range(3)])
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter).writerows(rows)
            table = self.read_table(text.getvalue())
            actual = [*table.title_rows, table.header, *table.iter_rows(include_empty=True)]
            self.assertEqual(table.delimiter, delimiter)
            self.assertEqual([table.get_padded_cells(row) for row in actual], rows)

    def test_iter_rows_with_unclosed_quote_names_line(self):
        for text in ['id,a\n1,"x\n2,y\n', 'id,a\n1,"x\n2,"y"\n']:
            with self.assertRaisesRegex(demo.InputError, "line 2: unclosed quote"):
                list(self.read_table(text).iter_rows())

    def test_reader_with_other_encoding_raises(self):
        for encoding in ["cp1252", "utf-16"]:
            with self.assertRaisesRegex(demo.InputError, "not UTF-8"):
                self.read_table("id\nZoë\n", encoding)

    def test_reader_without_header_names_expected_column(self):
        for text in ["", "name\nAnn\n", "title\n" * MAX_HEADER_LINE + "id\n"]:
            with self.assertRaisesRegex(demo.InputError, "a header with the column 'id'"):
                self.read_table(text)

    def test_reader_with_missing_file_names_path(self):
        with self.assertRaisesRegex(demo.InputError, "cannot read .*table.csv"):
            read_csv_table(self.path, any, "any column")
