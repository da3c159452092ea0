import numpy as np
import pytest

from qgen.errors import QgenError
from qgen.limits import MAX_RECORD_BYTES
from qgen.record.entry import Entry
from qgen.record.read import read_record


def block(fields, key="fc"):
    return f'record {{\n  key: "{key}"\n  value {{\n    {fields}\n  }}\n}}\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "my récord.txt"
        path.write_bytes(text.encode(encoding))
        return read_record(path).entries

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_from_any_editor(read, encoding, line_end):
    text = "# é record { it's\n" + block("scale_d: 0.1 offset_d: -3  # }")
    (entry,) = read(text.replace("\n", line_end), encoding)
    assert entry == Entry("fc", scale_d=float(np.float32(0.1)), offset_d=-3)
    assert entry.line == 2


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ('scale_d: 1 act_type: "INT16" dst_type: "INT4"', {"scale_d": 1, "act_type": "INT4", "wts_type": "INT4"}),
        ('scale_d: 1 offset_d: 300 act_type: "INT16"', {"scale_d": 1, "offset_d": 300, "act_type": "INT16"}),
        ("scale_w: [1, 2]", {"scale_w": (1, 2), "weight_only": True}),
        ('wts_type: "MXFP4_E2M1" weight_compress_only: true', {"wts_type": "MXFP4_E2M1", "weight_only": True}),
        ("scale_d: 2 scale_d: 2 skip_fusion: true shift_bit: 1", {"scale_d": 2}),
        ('quant_result_path: "q.pt"', {"quant_result_path": "q.pt"}),
    ],
)
def test_dialects(read, fields, expected):
    assert read(block(fields)) == (Entry("fc", **expected),)


def test_other_spellings_of_the_text_format(read):
    entries = read("record: [{key: 'a' value: <scale_d: 1f>},\n{value {scale_d: 2}; key: 'b'}]")
    assert [(entry.key, entry.line, entry.scale_d) for entry in entries] == [("a", 1, 1), ("b", 2, 2)]


def test_drops_what_says_nothing_of_quantization(read, caplog):
    text = block("fixed_shift_value: 3") + 'record { key: "fc" kv_cache_value { scale: 1 offset: 0 } }'
    assert read(text + 'prune_record { producer { name: "a" attr { type: INT i: 1 } } }') == ()
    assert not caplog.records


def test_warns_once_of_each_unknown_field(read, caplog):
    fields = "scale_d: 1 scale_x: 1 extra { inner: 2 }"
    assert len(read(block(fields, "a") + block(fields, "b"))) == 2
    first, second = caplog.messages
    assert "line 4: unknown field 'scale_x'" in first
    assert "'extra'" in second


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("scale_d: 0", "scale_d is 0"),
        ("scale_d: nan", "scale_d is nan"),
        ("scale_d: 1e60", "scale_d is inf"),
        ("scale_d: 1 scale_w: [1, -1]", r"scale_w \(value 2 of 2\) is -1"),
        ("scale_d: 1 offset_d: 128", "offset_d is 128, but must be from -128 to 127"),
        ('scale_d: 1 offset_d: 8 act_type: "INT4"', "offset_d is 8"),
        ("offset_d: 1", "offset_d is 1, but the entry has no scale_d"),
        ("scale_w: 1 offset_w: 2", "offset_w is 2"),
        ('scale_d: 1 act_type: "INT9"', "act_type is 'INT9'"),
        ("scale_d: 1 scale_d: 2", "scale_d has 2 values that differ"),
        ("scale_d: abc", "syntax error at or after scale_d"),
        ("scale_d: 0,5", "syntax error at or after scale_d"),
        ("scale_d 1", "syntax error"),
    ],
)
def test_invalid_entry(read, fields, message):
    with pytest.raises(QgenError, match=f"my récord.txt: line 4: entry 'fc': {message}"):
        read(block(fields))


def test_lists_every_invalid_entry(read):
    with pytest.raises(QgenError, match=r"line 4: entry 'a'.*\n.*line 10: entry 'b'"):
        read(block("scale_d: 0", "a") + block("scale_d: 0", "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (block("scale_d: 1") * 2, "line 8: entry 'fc': key is given twice, first on line 1"),
        ("record { value { scale_d: 1 } }", "key is missing"),
        ('record { key: "a" key: "b" }', "a second key"),
        (block("scale_d: 1")[:-3], "line 5: entry 'fc': syntax error"),
        (block("scale_d: 1")[:-2] + block("scale_d: 1", "b"), "line 6: .*'}' is missing"),
        ("record {" + "a {" * 5000, "nest more than"),
        ("", "is empty"),
        ("# nothing\n", "holds no record entries"),
        ("\x08\x07\x12\x07pytorch\0", "binary file"),
        ("TRT-8600-EntropyCalibration2\ninput: 3c008912\n", "TensorRT"),
        ('layer { name: "a" quant_param { input { scale: 1 } } }', "HiSilicon"),
        ('{"activation_encodings": {}}', "AIMET"),
        ("conv1_param_0 127.0 3.0\nconv1 12.0\n", "ncnn"),
        ("# op_name threshold min max\ninput 1.0 -1.0 1.0\n", "Sophgo"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_invalid_file(read, text, message):
    with pytest.raises(QgenError, match=message):
        read(text)


def test_missing_file(tmp_path):
    with pytest.raises(QgenError, match=r"none\.txt: cannot read it"):
        read_record(tmp_path / "none.txt")


def test_a_file_just_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "large.txt").open("wb") as file:
        file.truncate(MAX_RECORD_BYTES + 1)
    with pytest.raises(QgenError, match="limit of 16 MiB"):
        read_record(tmp_path / "large.txt")
