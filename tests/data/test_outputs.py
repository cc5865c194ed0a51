import pytest

from kerasrepr.data import load_images

OUTPUTS = {
    "run": ["run.json", "curves.png"],
    "evaluation": ["evaluation.json", "confusion.png", "2-mistakes.png"],
    "study": ["results.json", "report.html", "figures/roc.png"],
    "stopped study": [".unfinished/plan.json", "figures/roc.png"],
    "comparison": ["comparison.json", "comparison.png", "first/run.json", "first/curves.png"],
    "export": ["1/assets.extra/kerasrepr.json"],
}


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def counts(root):
    images = load_images(root)
    return dict(zip(images.class_names, images.counts(), strict=True))


@pytest.mark.parametrize("kind", OUTPUTS)
@pytest.mark.parametrize("lock", [[], [".lock"]], ids=["windows", "posix"])
@pytest.mark.parametrize("out", ["mine", "results/monday", "runs/first", "cat", "dog", "dog/2019", "."])
def test_results_add_no_class_or_image_and_remove_none(tmp_path, kind, lock, out):
    if (kind, out) in (("comparison", "."), ("export", ".")):
        out = "elsewhere/deeper"
    touch(tmp_path, ["cat/a.png", "cat/b.png", "dog/2019/c.png"])
    touch(tmp_path / out, OUTPUTS[kind] + lock)
    assert counts(tmp_path) == {"cat": 2, "dog": 1}


def test_a_users_files_are_not_taken_for_results(tmp_path):
    touch(tmp_path, ["cat/.lock", "cat/curves.png", "dog/results.json", "dog/figures/a.png"])
    touch(tmp_path, ["runs/marathon.png", "runs/scores/evaluation.json"])
    assert counts(tmp_path) == {"cat": 1, "dog": 1, "runs": 1}


def test_pictures_kept_inside_a_run_are_no_class(tmp_path):
    touch(tmp_path, ["cat/a.png", "dog/b.png", "runs/first/run.json", "runs/first/explanations/a.png"])
    assert counts(tmp_path) == {"cat": 1, "dog": 1}
