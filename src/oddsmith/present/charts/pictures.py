"""Pictures of a model on images: each label's mean image, the pixels in use, and their weights."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, slices
from oddsmith.base.records import cached_property
from oddsmith.columns.levels import value_name
from oddsmith.inference.effects.inputs import columns_read, inputs_of
from oddsmith.inference.effects.odds_ratios import linear_predictor_changes
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scored import Scored
from oddsmith.present.charts.predictors import label_means, numbers_of, source_column
from oddsmith.present.charts.style import chart, layer
from oddsmith.present.charts.wrapping import wrapped
from oddsmith.present.colours import EVENT, INK, OTHER, channels_of
from oddsmith.present.evidence import Evidence
from oddsmith.present.sections import Picture, Spec
from oddsmith.present.wording import cut_to, sentences

MOST_PICTURES = 12
_FEWEST_IN_A_MEAN = 5  # The mean of fewer images is too much like one of them.
_SIDE = 224  # The most pixels along a stored picture.
_TILE = 150  # Those along a picture in a chart.
_ACROSS = 5
_FAINTEST = 0.2  # The least share of full colour at which a lone pixel can be seen.
_SIGNS = (OTHER, "#ffffff", EVENT)


class ImageGroup(Struct, frozen=True, dict=True):
    """The group of pixels that a model reads, whole or in part."""

    evidence: Evidence
    name: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, evidence: Evidence) -> "ImageGroup | None":
        """The first group of images that the model reads, or None."""
        for group, _ in evidence.model.equations.encoding.groups:
            if is_image(group.shape):
                return cls(evidence, group.name, group.shape)
        for name in dict.fromkeys(name for name, _ in _members(evidence.model).values()):
            series = source_column(evidence.first_scores, name)
            if series is not None and isinstance(series.dtype, pl.Array) and is_image(series.dtype.shape):
                return cls(evidence, name, tuple(series.dtype.shape))
        return None

    @property
    def model(self) -> FittedModel:
        """The model that reads them."""
        return self.evidence.model

    @cached_property
    def _named(self) -> dict[str, int]:
        """The pixels that terms read by name, each with its place in the image."""
        size = math.prod(self.shape)
        members = _members(self.model).items()
        return {
            name: number - 1 for name, (group, number) in members if group == self.name and 0 < number <= size
        }

    @cached_property
    def weights(self) -> Floats:
        """(equations, members): each pixel's slope, or its mean slope if its term is curved."""
        equations = self.model.equations
        slopes = equations.coefficients[: len(equations.family.slope_layout)]
        weights = np.zeros((len(slopes), math.prod(self.shape)))
        for group, columns in equations.encoding.groups:
            if group.name == self.name:
                weights[:] = slopes[:, columns]
        for name, slope in self._mean_slopes().items():
            weights[:, self._named[name]] = slope
        return weights

    def _mean_slopes(self) -> dict[str, Floats]:
        """From each named pixel's lowest value to its highest, averaged over any levels it interacts with."""
        inputs = inputs_of(self.model.equations.encoding)
        ranges = {}
        for name in self._named:
            if (known := inputs[name].training) is not None:
                ends = (known.low, known.high)
            elif (values := numbers_of(self.evidence.first_scores, name, False)) is not None:
                ends = (float(np.nanmin(values)), float(np.nanmax(values)))
            else:
                continue
            if inputs[name].factor is None and ends[0] < ends[1]:
                ranges[name] = ends
        if not ranges:
            return {}
        changes = linear_predictor_changes(self.model.equations, ranges, list(ranges))
        changes = changes.filter(pl.col("term").is_in(list(ranges)))
        equation = ["level"] if "level" in changes.columns else []
        means = changes.group_by("term", *equation, maintain_order=True).agg(
            pl.col("estimate").mean().fill_null(0)
        )
        by_pixel = means.group_by("term").agg("estimate").iter_rows()
        return {name: np.array(each) / (ranges[name][1] - ranges[name][0]) for name, each in by_pixel}

    @cached_property
    def used(self) -> Any:
        """(height, width): whether a prediction depends on the pixel."""
        used = (self.weights != 0).any(axis=0)
        used[list(self._named.values())] = True
        return used.reshape(*self.shape[:2], -1).any(axis=2)

    @property
    def remark(self) -> str:
        """A sentence that says that only some labels have pictures, or ""."""
        return cut_to(MOST_PICTURES, len(self.model.labels), "label", "first")

    @property
    def weights_remark(self) -> str:
        """Sentences on what the weight maps leave out or alter."""
        remarks = [self.remark]
        inputs = inputs_of(self.model.equations.encoding)
        if not all(inputs[name].is_linear for name in self._named):
            remarks.append("A pixel that enters through a curve or a jump has its mean slope over its range.")
        sizes = np.abs(self._maps)
        if self._are_few and (sizes[sizes > 0] < _FAINTEST * self.largest_weight).any():
            remarks.append("The faintest weights are deepened, so that they show.")
        return sentences(*remarks)

    @property
    def _are_few(self) -> bool:
        return bool(self.used.mean() < 0.05)

    def _means(self) -> tuple[Floats, Floats] | None:
        """Each label's mean image, and how many rows are behind it."""
        for group, _ in self.model.equations.encoding.groups:
            if group.name == self.name and self.model.has_rows:
                training = self.model.training("A mean image")
                return label_means(training, group), training.rows.engine.totals
        scores = self.evidence.first_scores
        if scores is None or (series := source_column(scores, self.name)) is None:
            return None
        rows = next(iter(self.evidence.splits.values())).usable
        pixels = series.to_numpy().reshape(len(series), -1)
        places = scores.row_numbers[~np.isnan(scores.values)]
        shares = rows.labels == np.arange(len(self.model.labels))[:, None]
        shares = shares.astype(float)
        if rows.weights is not None:
            shares *= rows.weights
        totals = shares.sum(axis=1)
        sums = sum(shares[:, block] @ pixels[places[block]] for block in slices(len(places), 1024))
        return sums / np.where(totals > 0, totals, 1)[:, None], totals

    def mean_images(self) -> list[Picture]:
        """Each label's mean image, with the pixels in use marked. None are given without the rows."""
        if (found := self._means()) is None:
            return []
        means, totals = found
        images = _shades(means.reshape(-1, *self.shape))
        # A few pixels are marked solidly. Many get a wash, through which the image still shows.
        strength = 1 if self._are_few else 0.3
        if not self.used.all():
            images[:, self.used] += strength * (channels_of(EVENT) - images[:, self.used])
        return [
            Picture(f"Mean of {value_name(label)}", _png(image))
            for label, image, total in zip(self.model.labels, images, totals, strict=True)
            if total >= _FEWEST_IN_A_MEAN
        ][:MOST_PICTURES]

    @property
    def _has_slopes_by_label(self) -> bool:
        equations = self.model.equations
        return bool(equations.family.slope_names(equations.label_names))

    @cached_property
    def _maps(self) -> Floats:
        """Where labels have their own slopes, each against the average, so that the first has a map too."""
        weights = self.weights
        if self._has_slopes_by_label:
            weights = np.vstack([np.zeros(weights.shape[1]), weights])
            weights -= weights.mean(axis=0)
        maps: Floats = weights.reshape(len(weights), *self.shape[:2], -1).sum(axis=3)
        return maps

    @property
    def largest_weight(self) -> float:
        """The size at either end of the weight maps' colours."""
        return float(np.abs(self._maps).max())

    def weight_maps(self) -> list[Picture]:
        """The weights as pictures: orange if positive, and blue if negative."""
        labels = self.model.labels if self._has_slopes_by_label else self.model.labels[-1:]
        pictures = []
        for label, weights in zip(labels[:MOST_PICTURES], self._maps, strict=False):
            sizes = weights[..., None] / (self.largest_weight or 1)
            if self._are_few:
                sizes = np.sign(sizes) * np.abs(sizes).clip(min=_FAINTEST)
            image = 255 + np.abs(sizes) * (np.where(sizes > 0, channels_of(EVENT), channels_of(OTHER)) - 255)
            pictures.append(Picture(f"Weights for {value_name(label)}", _png(image)))
        return pictures

    def most_wrong(self, scored: Scored) -> list[Picture]:
        """The images whose own label got the least probability, of those that were decided wrongly."""
        model = self.model
        scores = scored.scores(1)
        series = source_column(scores, self.name)
        if series is None:
            return []
        rows = scored.rows
        decided = model.policy.decide(rows.linear_predictors)
        wrong = np.flatnonzero((decided >= 0) & (decided < len(model.labels)) & (decided != rows.labels))
        if not len(wrong):
            return []
        own = model.family.own_log_probabilities(rows.linear_predictors[:, wrong], rows.labels[wrong])
        worst = wrong[own.argsort(kind="stable")[:MOST_PICTURES]]
        numbers = scores.row_numbers[worst]
        images = _shades(series.gather(numbers).to_numpy())
        names = list(map(value_name, model.labels))
        return [
            Picture(
                f"{names[rows.labels[place]]} taken for {names[decided[place]]} (row {number:,})", _png(image)
            )
            for place, number, image in zip(worst, numbers, images, strict=True)
        ]


def pictures_of(images: Any, captions: Sequence[str]) -> list[Picture]:
    """Some images of one shape, on one scale."""
    return [Picture(caption, _png(image)) for caption, image in zip(captions, _shades(images), strict=True)]


def is_image(shape: Sequence[int]) -> bool:
    """Whether a group of this shape is grey or coloured pixels."""
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)


def _members(model: FittedModel) -> dict[str, tuple[str, int]]:
    """The group and number that each column's name would mean, were it a member such as `pixel_216`."""
    parts = {name: name.rpartition("_") for name in columns_read(model.equations.encoding.variables)}
    return {
        name: (group, int(number))
        for name, (group, _, number) in parts.items()
        if group and number.isdecimal()
    }


def _shades(images: Any) -> Floats:
    """Several images on one scale, as red, green and blue. Grey ones become ink on paper, which prints."""
    images = np.nan_to_num(images.astype(float))
    sizes = (images - images.min()) / (np.ptp(images) or 1)
    if sizes.ndim == 4 and sizes.shape[3] >= 3:
        return np.asarray(255 * sizes[..., :3])
    return np.asarray(255 + sizes.reshape(*sizes.shape[:3], -1)[..., :1] * (channels_of(INK) - 255))


def _png(colours: Floats) -> str:
    """Small images are enlarged with hard edges, which not every viewer would keep, and large ones shrunk."""
    from PIL import Image

    image = Image.fromarray(colours.round().astype(np.uint8))
    times = _SIDE // max(image.size)
    if times > 1:
        image = image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST)
    image.thumbnail((_SIDE, _SIDE))
    if times < 3:  # Fine detail packs badly.
        image = image.quantize(64)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def gallery(
    description: str, pictures: Sequence[Picture], remark: str, largest_weight: float | None = None
) -> Spec:
    """Pictures in rows. With `largest_weight`, a legend gives the scale of their colours."""
    across = min(len(pictures), _ACROSS)
    down = math.ceil(len(pictures) / _ACROSS)
    captions = [wrapped(picture.caption, _TILE, 11) for picture in pictures]
    above = 6 + 14 * max(map(len, captions), default=1)
    table = pl.DataFrame(
        {
            "caption": ["\n".join(lines) for lines in captions],
            "address": [picture.address for picture in pictures],
            "left": [(_TILE + 12) * (place % _ACROSS) for place in range(len(pictures))],
            "top": [(above + _TILE + 10) * (place // _ACROSS) + above for place in range(len(pictures))],
        }
    )
    unscaled = {"type": "quantitative", "scale": None, "axis": None}
    place = {"x": {"field": "left", **unscaled}, "y": {"field": "top", **unscaled}}
    corner = {"align": "left", "baseline": "top"}
    layers = [
        layer("image", place | {"url": {"field": "address"}}, width=_TILE, height=_TILE, **corner),
        layer(
            "text", place | {"text": {"field": "caption"}}, dy=3 - above, color=INK, lineBreak="\n", **corner
        ),
    ]
    if largest_weight:
        scale = {"domain": [-largest_weight, 0, largest_weight], "range": _SIGNS, "interpolate": "rgb"}
        legend = {"orient": "right", "format": ".2~g", "gradientLength": _TILE}
        colour = {"field": "weight", "type": "quantitative", "scale": scale, "legend": legend}
        layers.append(layer("circle", {"color": colour}, only="false"))
    return chart(
        description,
        layers,
        {"pictures": table},
        width=(_TILE + 12) * across,
        height=(above + _TILE + 10) * down,
        remark=remark,
    )
