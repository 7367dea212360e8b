"""Steps from pixels on the synthetic rig: the uniform baselines, no training, and a step model.

Run as `python -m benchmarks.step_rig WORK`, where `langview demo WORK` has finished. The model learns from the demo's
five training takes. It is judged on the four test takes, and on further takes whose steps vary in number and length.
"""

import sys
from pathlib import Path

import langview
from langview.datasets.rig import render_rig

UNEVEN_TAKES = 3


def judge(title: str, takes: Path, split: str | None, work: Path) -> None:
    uniform = langview.steps_baseline(takes, train=work, split=split)
    f1 = {name: figures.soda_d.f1 for name, figures in uniform.baselines.items()}
    for name, model in ("no training", work / "runs" / "main" / "selector"), ("step model", work):
        out = takes / f"{name}.json"
        langview.steps_predict(takes, out, model=model, split=split, config="cpu", overrides={"steps.summaries": False})
        f1[name] = langview.steps_score(out, takes, split=split, soda_c=False).soda_d.f1
    print(f"{title} ({uniform.videos}), SODA-D F1:", ", ".join(f"{name} {f1[name]:.1f}" for name in f1), flush=True)


def main(work: Path) -> None:
    langview.steps_train(work, config="cpu")
    judge("The demo's test takes", work, "test", work)
    render_rig(work / "uneven" / "footage", takes=UNEVEN_TAKES, seed=2, uneven=True)
    langview.import_(work / "uneven" / "footage", work / "uneven" / "work")
    judge("Uneven takes", work / "uneven" / "work", None, work)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
