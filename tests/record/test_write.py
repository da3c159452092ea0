from hypothesis import example, given, settings
from hypothesis import strategies as st

from qgen.record.entry import Entry
from qgen.record.read import read_record
from qgen.record.write import format_record

scales = st.floats(min_value=0, exclude_min=True, allow_infinity=False, width=32)
scale_lists = st.lists(scales, max_size=4).map(tuple)
keys = st.text() | st.text("\\xuU0179\"'#{}<>:\r\n\ufeffé ")
entries = st.builds(
    Entry,
    key=keys,
    scale_d=scales,
    offset_d=st.integers(-128, 127),
    scale_w=scale_lists,
    act_type=st.sampled_from(["INT8", "INT16"]),
    wts_type=st.sampled_from(["INT8", "INT4", "HIFLOAT8"]),
    balance=scale_lists,
    weight_only=st.booleans(),
    is_tensor=st.booleans(),
    scale_h=scales,
    offset_h=st.integers(-128, 127),
    scale_r=scale_lists,
    round_mode=st.sampled_from([None, "RINT"]),
    group_size=st.none() | st.integers(0, 128),
    awq_result_path=st.none() | st.text(min_size=1),
)


@settings(deadline=None)
@given(st.lists(entries, max_size=3, unique_by=lambda entry: entry.key))
@example([Entry("fc", scale_w=(0.5,), weight_only=True, lut_result_path="a.pt", quant_result_path="b.pt")])
@example([Entry("C:\\users\\x1\\u00e9 é", scale_d=0.5)])
def test_reads_back_bit_for_bit(tmp_path_factory, written):
    path = tmp_path_factory.getbasetemp() / "round-trip.txt"
    path.write_text(format_record(written), encoding="utf-8")
    assert read_record(path).entries == tuple(written)


def test_writes_only_what_amct_would():
    text = format_record([Entry("conv1", scale_d=0.5, scale_w=(0.25,))])
    expected = 'record { key: "conv1" value { scale_d: 0.5 offset_d: 0 scale_w: 0.25 offset_w: 0 } }'
    assert text.split() == expected.split()
