import pytest
from google.protobuf import descriptor_pb2
from grpc_tools import protoc

from qgen.resources import resource


@pytest.mark.parametrize("schema", sorted(resource("proto").glob("*.proto")), ids=lambda path: path.name)
def test_the_committed_descriptor_is_current(schema, tmp_path):
    assert protoc.main(["protoc", f"-I{schema.parent}", f"--descriptor_set_out={tmp_path / 'new'}", str(schema)]) == 0
    files = tmp_path / "new", schema.with_suffix(".desc")
    new, committed = (descriptor_pb2.FileDescriptorSet.FromString(file.read_bytes()) for file in files)
    assert new == committed, "run `make descriptors`"
