"""Saves the files that only the ReadStat C library can write: a SAS catalogue, and SPSS files with a weight.

Needs libreadstat (in Debian, libreadstat1).
"""

import ctypes as c
from contextlib import contextmanager

library = c.CDLL("libreadstat.so.1")
for maker in ("writer_init", "add_variable", "add_label_set"):
    getattr(library, f"readstat_{maker}").restype = c.c_void_p
STRING, DOUBLE = 0, 5


def call(name, *arguments):
    given = [c.c_double(each) if isinstance(each, float) else each for each in arguments]
    given = [each.encode() if isinstance(each, str) else each for each in given]
    result = getattr(library, f"readstat_{name}")(*given)
    return c.c_void_p(result) if name in ("writer_init", "add_variable", "add_label_set") else result


@contextmanager
def writing(path):
    with open(path, "wb") as file:
        sink = c.CFUNCTYPE(c.c_ssize_t, c.c_void_p, c.c_size_t, c.c_void_p)(
            lambda data, length, _: file.write(c.string_at(data, length))
        )
        writer = call("writer_init")
        call("set_data_writer", writer, sink)
        yield writer
        assert call("end_writing", writer) == 0


def save(path, columns, formats=(), weight=None):
    with writing(path) as writer:
        variables = {}
        for name, values in columns.items():
            is_text = isinstance(values[0], str)
            width = c.c_size_t(max(map(len, values)) if is_text else 0)
            variables[name] = call("add_variable", writer, name, STRING if is_text else DOUBLE, width)
            call("variable_set_label", variables[name], f"About {name}")
            if name in formats:
                call("variable_set_format", variables[name], formats[name])
        if weight:
            call("writer_set_fweight_variable", writer, variables[weight])
        rows = list(zip(*columns.values(), strict=True))
        assert call(f"begin_writing_{path.rpartition('.')[2]}", writer, None, c.c_long(len(rows))) == 0
        for row in rows:
            call("begin_row", writer)
            for variable, value in zip(variables.values(), row, strict=True):
                call(
                    f"insert_{'string' if isinstance(value, str) else 'double'}_value",
                    writer,
                    variable,
                    value,
                )
            call("end_row", writer)


trial = {"CURED": [0.0, 1.0, 0.0, 1.0], "PATIENTS": [70.0, 30.0, 40.0, 60.0], "DRUG": [0.0, 0.0, 1.0, 1.0]}
save("weighted.por", trial, weight="PATIENTS")
save("weighted.sav", {"SITE": ["a" * 20] * 4, "MEMO": ["b" * 600] * 4, **trial}, weight="PATIENTS")

visits = {"y": [0.0, 1.0, 0.0, 1.0, 1.0, 0.0], "region": [1.0, 2.0, 3.0] * 2, "sex": list("MFMFFM")}
save("labelled.sas7bdat", visits, formats={"region": "REGIONS", "sex": "$SEX"})
with writing("labelled.sas7bcat") as writer:
    regions = call("add_label_set", writer, DOUBLE, "REGIONS")
    for code, label in {1.0: "north", 2.0: "south", 3.0: "east"}.items():
        call("label_double_value", regions, code, label)
    assert call("begin_writing_sas7bcat", writer, None) == 0
