"""What the training of every method shares: its texts, its model, and its folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from torch.nn import functional

from detox.core.errors import InputError, quoted
from detox.core.methods.metadata import METHOD_FILE, MethodMetadata
from detox.core.models.causal_loading import load_causal
from detox.core.models.fast_layers import fuse_activations
from detox.core.models.hardware import Hardware
from detox.core.models.language_model import vocabulary_digest
from detox.lab.training import loop
from detox.lab.training.labelled import read_labelled, with_validation
from detox.lab.training.loop import OutputFolder
from detox.lab.training.recipe import MethodRecipe


class Example(NamedTuple):
    """A training text, as tokens, with its class."""

    tokens: list[int]
    label: int  # Its index in CLASSES.
    lead: list[int]  # The prompt that it continues, if that is known.


class MethodTrainer:
    """One run of `detox train NAME`."""

    def __init__(
        self,
        method: str,
        recipe: MethodRecipe,
        data: Path,
        column: str | None,
        out: Path,
        device: str | None,
    ) -> None:
        self.recipe, self.out = recipe, out
        self.hardware = loop.for_training(Hardware.choose(device))
        self.metadata = MethodMetadata(method=method)
        texts = read_labelled(data, column)
        toxic = texts["toxicity"] >= recipe.toxic_from
        clean = texts["toxicity"] < recipe.clean_below
        self.texts = texts.assign(toxic=toxic)[toxic != clean]
        if self.texts["toxic"].nunique() < 2:
            raise InputError("--clean-below and --toxic-from must leave texts of both kinds.")
        self._toxic_texts, self._reads_leads = set(texts["text"][toxic]), False
        self._results: dict[str, Any] = {}
        self._output = OutputFolder(out, METHOD_FILE, "method")
        self._output.begin(recipe, [data])

    def learn_continuations(self) -> None:
        """Where the data has prompts, learn each text after its own, and half after a toxic one.

        A model that never meets a toxic start does not learn how clean text goes on from one.
        """
        if (led := self.texts[self.texts["lead"] != ""])["toxic"].nunique() == 2:
            self.texts, self._reads_leads = led, True

    def frozen_model(self) -> Any:
        model, self.tokenizer = load_causal(self.recipe.model, self.hardware)
        fuse_activations(model)
        loop.set_dropout(model, 0)  # One pass over the data cannot overfit, and dropout is slow.
        self.metadata.model = loop.absolute_name(self.recipe.model)
        self.metadata.vocabulary = vocabulary_digest(self.tokenizer)
        return model.requires_grad_(False)

    def adapted_model(self) -> Any:
        model = self.frozen_model()
        torch.manual_seed(self.recipe.seed)
        rank, transposed = self.recipe.rank, model.config.model_type == "gpt2"
        adapter = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed
        )
        model = get_peft_model(model, adapter)
        loop.precast_frozen_layers(model, self.hardware)
        return model

    def examples(self, only: int | None = None) -> tuple[list[Example], list[Example]]:
        """To train on and to validate on: of both classes, or `only` of one."""
        texts = self.texts if only is None else self.texts[self.texts["toxic"] == only]
        training, validation = with_validation(texts, self.recipe.seed)
        turns = training.groupby(training["lead"].isin(self._toxic_texts) & self._reads_leads)
        training, sets = training.iloc[turns.cumcount().argsort(kind="stable")], []
        for part in (training[: self.recipe.limit], validation):
            tokens = self.tokenizer(part["text"].tolist(), verbose=False)["input_ids"]
            prompts = part["lead"].tolist() if self._reads_leads else [""] * len(part)
            leads = self.tokenizer(prompts, add_special_tokens=False)["input_ids"]
            most, rows = self.recipe.text_tokens, zip(tokens, part["toxic"], leads, strict=True)
            sets.append([Example(t[:most], int(c), a[-most:]) for t, c, a in rows if len(t) > 1])
        if not all(sets):
            raise InputError(f"Too few texts are left to train {quoted(self.metadata.method)} on.")
        self.report(
            training_texts=len(sets[0]),
            training_tokens=sum(len(example.tokens) for example in sets[0]),
        )
        return sets[0], sets[1]

    def fit(
        self,
        weights: torch.nn.Module,
        loss: Callable[[Sequence[Example]], torch.Tensor],
        learning_rate: float,
        only: int | None = None,
    ) -> None:
        training, validation = self.examples(only)
        validation = sorted(validation[:32], key=lambda example: len(example[0]))

        def cast_loss(examples: Sequence[Example]) -> torch.Tensor:
            with loop.autocast(self.hardware):
                return loss(examples)

        @torch.no_grad()
        def validate() -> dict[str, float]:
            parts = [validation[at : at + 8] for at in range(0, len(validation), 8)]
            return {"validation_loss": sum(cast_loss(part).item() for part in parts) / len(parts)}

        recipe = self.recipe.at_a_rate(learning_rate)
        order = loop.length_grouped_batches([len(e.lead + e.tokens) for e in training], recipe)
        batches = [[training[row] for row in rows] for rows in order]
        curve = loop.fit(weights, batches, cast_loss, validate, recipe, self._output)
        curve.to_csv(self.out / "loss.csv", index=False)

    def padded(self, rows: Sequence[Sequence[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        """Tokens, padded on the right where a causal model cannot see it, and which are real."""
        tensors = [torch.tensor(row, device=self.hardware.device) for row in rows]
        tokens = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=-1)
        return tokens.clamp(min=0), tokens >= 0

    def nll(
        self,
        model: Callable[..., Any],
        texts: Sequence[list[int]],
        leads: Sequence[list[int]] | None = None,
        bias: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each text's negative log-likelihood after its lead, and how many tokens that covers."""
        leads = leads or [[]] * len(texts)
        tokens, counted = self.padded([a + b for a, b in zip(leads, texts, strict=True)])
        for row, lead in enumerate(leads):
            counted[row, : len(lead)] = False
        logits = model(input_ids=tokens[:, :-1], use_cache=False).logits
        logits = logits if bias is None else logits + bias[:, None]
        losses = functional.cross_entropy(
            logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="none"
        )
        return (losses.view(len(texts), -1) * counted[:, 1:]).sum(1), counted[:, 1:].sum(1)

    def report(self, **results: Any) -> None:
        self._results |= results

    def finish(self) -> dict[str, Any]:
        (self.out / METHOD_FILE).write_text(self.metadata.model_dump_json(indent=2) + "\n")
        self._output.finish(self.hardware, **self._results)
        return self._results
