"""Training the judge: another encoder than the surrogate's, on other people's labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from detox.models.hardware import Hardware
from detox.scorers.classifier import WindowTokenizer
from detox.scorers.classifier_loading import DESCRIPTION_FILE, Description, load_scorer
from detox.support.provenance import fingerprint
from detox.training import held_out
from detox.training.classifier import WINDOW, ClassifierTrainer, new_classifier, save_classifier
from detox.training.judge_examples import identity_examples
from detox.training.labelled import read_labelled, with_validation
from detox.training.loop import Job, absolute_name, fit, length_grouped_batches
from detox.training.metrics import agreement
from detox.training.output import OutputFolder
from detox.training.recipe import Recipe


def train_judge(
    recipe: Recipe,
    data: Path,
    column: str | None,
    tests: Sequence[Path],
    out: Path,
    device: str | None = None,
    impartial: bool = False,
) -> dict[str, Any]:
    """Write a scorer's folder. Return its metrics on each test file, and on each corpus in one."""
    output = OutputFolder(out, DESCRIPTION_FILE, "scorer")
    hardware = Hardware.choose(device)
    test_sets = {path.name: read_labelled(path, column) for path in tests}
    texts = read_labelled(data, column)
    tested = {text.strip() for own in test_sets.values() for text in own["text"]}
    texts = texts[~texts["text"].str.strip().isin(tested)]
    if impartial:
        texts = texts[~held_out.is_for_fair(texts)]
    training, validation = with_validation(texts, recipe.seed)
    if impartial:
        training = pd.concat(
            [training, identity_examples(training, recipe.seed)], ignore_index=True
        )
    files = {path.name: fingerprint(path) for path in (data, *tests)}
    output.begin(
        {**recipe.model_dump(exclude={"fragments"}), "data": files, "impartial": impartial}
    )

    description = Description(
        base=absolute_name(recipe.base) if recipe.rank else None,
        labels=["toxicity"],
        activation="sigmoid",
        window=WINDOW,
    )
    model, tokenizer = new_classifier(recipe, description.labels)
    reader = WindowTokenizer(tokenizer, WINDOW, True)
    trainer = ClassifierTrainer(model.to(hardware.device), reader, description, hardware)
    seen, unseen = trainer.encode(training), trainer.encode(validation)
    job = Job(
        model=model,
        batches=length_grouped_batches([len(window) for window in seen[0]], recipe),
        loss=lambda rows: trainer.loss(*trainer.predict(seen, rows)),
        validate=lambda: trainer.validate(unseen),
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate or (8e-4 if recipe.rank else 2e-5),
        seed=recipe.seed,
        recipe=output.made_from,
    )
    fit(job, output.checkpoint).round(5).to_csv(out / "loss.csv", index=False)
    save_classifier(model, tokenizer, description, out)
    metrics = _evaluate(out, test_sets, hardware)
    output.finish(trainer.hardware, training_texts=len(training), metrics=metrics)
    return metrics


def _evaluate(out: Path, tests: dict[str, pd.DataFrame], hardware: Hardware) -> dict[str, Any]:
    """Measure the saved files, loaded as the app loads them."""
    scorer = load_scorer(str(out), hardware)
    metrics = {}
    for name, test in tests.items():
        test = test.assign(predicted=scorer.column(test["text"].tolist()))
        corpora = {f"{name}: {corpus}": own for corpus, own in test.groupby("corpus") if corpus}
        for title, part in {name: test, **corpora}.items():
            metrics[title] = agreement(part["toxicity"], part["predicted"])
    return metrics
