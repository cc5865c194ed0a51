import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorflow_datasets.proto import tf_example_pb2

from kerasrepr.data.sources.records import scan
from kerasrepr.errors import InputError

lengths = st.sampled_from([0, 1, 10, 127, 128, 370, 390, 1290, 20_000])


def record(image, label, other, size):
    """Protobuf writes the features by name, so `other` comes first, second or last."""
    example = tf_example_pb2.Example()
    example.features.feature["image"].bytes_list.value.append(image)
    example.features.feature["label"].int64_list.value.append(label)
    example.features.feature[other].bytes_list.value.append(b"\n" * size)
    content = example.SerializeToString(deterministic=True)
    return struct.pack("<Q4x", len(content)) + content + bytes(4)


@given(
    st.lists(
        st.tuples(lengths, st.integers(-1, 30_000), st.sampled_from(["a", "image/name", "mask"]), lengths),
        max_size=6,
    )
)
def test_each_image_and_label_is_found_wherever_it_lies(tmp_path_factory, examples):
    images = [bytes(range(256)).join([b"\xff"] * 80)[: size + 1] for size, *_ in examples]
    content = b"".join(record(image, *rest) for image, (_, *rest) in zip(images, examples, strict=True))
    (shard := tmp_path_factory.getbasetemp() / "shard").write_bytes(content)
    found = [(content[at : at + size], label) for at, size, label in scan(shard, "image", "label")]
    assert found == [(image, label) for image, (_, label, *_) in zip(images, examples, strict=True)]


@pytest.mark.parametrize("kept", [5, 100, -1000, -1])
def test_a_shard_that_is_cut_short_is_refused(tmp_path, kept):
    (shard := tmp_path / "shard").write_bytes((2 * record(bytes(5000), 1, "a", 9))[:kept])
    with pytest.raises(InputError, match="is damaged"):
        scan(shard, "image", "label")
