from dataclasses import replace

from kerasrepr.data import load_images
from kerasrepr.data.audit import audit
from kerasrepr.data.imageset import texts
from kerasrepr.data.joining import joined


def test_two_sources_share_a_patient_in_any_letter_case_and_a_copy_under_any_key(colours):
    images = load_images(colours)
    first = replace(images.take([0, 1, 2]), groups=texts(["P01", "P02", ""]))
    files = dict(zip(first.paths, map(images.read, images.paths[[30, 31, 2]]), strict=True))
    second = replace(first, groups=texts(["p01", "", "P09"]), read=files.__getitem__)
    clusters = audit(joined(first, second)).clusters
    assert (clusters[:3] == clusters[3:]).tolist() == [True, False, True]
