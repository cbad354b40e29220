"""Everything that a manifest says about a model, worked out from its answers."""

import dataclasses
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from ..export.graphs import Risks, extreme_patients, with_gaps_taken
from ..models.imputation import QUANTILE_RANKS
from ..patients.encoder import Encoder
from ..patients.imputer import Imputer
from ..schemas.features import Feature
from ..schemas.imputation import Distribution
from ..schemas.manifest import Manifest
from ..schemas.spec import Spec

_PROBED_ROWS = 1000
# A pass of a wide model is slow too, so each of its features gets a sample of the probed rows.
_SWAPS_IN_ALL = 50_000
_LEAST_SWAPS_A_FEATURE = 150
_INVENTED_PATIENTS = 1000
_REFERENCE_PATIENTS = 32
_CHECK_PATIENTS = 12


def build_manifest(
    spec: Spec,
    features: Sequence[Feature],
    imputer: Imputer,
    risks: Risks,
    rows: np.ndarray,
    notes: Sequence[str],
    provenance: dict[str, str],
    takes_gaps: bool = False,
    own_gaps: tuple[int, ...] = (),
    **measured: Any,
) -> Manifest:
    """`rows` are filled training rows of `features`; `measured`, the manifest's other members."""
    rng = np.random.default_rng(spec.training.seed)
    probed = rng.permutation(rows)[:_PROBED_ROWS]
    spec, withdrawals = _offered(spec, features, imputer, risks, probed)
    invented = imputer.synthesise(_INVENTED_PATIENTS, rng)
    invented_risks = risks(invented)
    checks = np.vstack([invented[:_CHECK_PATIENTS], extreme_patients(features, invented, 4, rng)])
    checks = with_gaps_taken(checks, rng, takes_gaps, own_gaps)
    # Evenly spaced by risk, so that a small sample's mean risk is the invented cohort's.
    ranks = (np.arange(_REFERENCE_PATIENTS) + 0.5) / _REFERENCE_PATIENTS * len(invented)
    by_risk = np.argsort(invented_risks.mean(axis=1), kind="stable")
    manifest = Manifest(
        spec=spec,
        imputer=imputer.equations,
        importances=_importances(risks, probed),
        risk_quantiles=risk_quantiles(risks(rng.permutation(rows)[:5000])),
        example=invented[0],
        reference_patients=invented[by_risk[ranks.astype(int)]],
        check_patients=checks,
        check_risks=risks(checks).round(8),
        notes=(*notes, *withdrawals),
        provenance=provenance
        | {"acsrisk": version("acsrisk"), "created": f"{datetime.now(UTC):%Y-%m-%d}"},
        takes_gaps=takes_gaps,
        own_gaps=own_gaps,
        **measured,
    )
    return dataclasses.replace(manifest, example=_example(manifest, invented[by_risk]))


def risk_quantiles(risks: np.ndarray) -> np.ndarray:
    quantiles = np.quantile(risks, QUANTILE_RANKS, axis=0).T
    return np.vectorize(lambda risk: float(f"{risk:.2g}"))(quantiles)


def _importances(risks: Risks, rows: np.ndarray) -> np.ndarray:
    """Each feature's share of how far risks move when a value is swapped for another patient's."""
    base, moved = risks(rows), np.full(rows.shape[1], 1e-12)
    most_tried = max(_SWAPS_IN_ALL // rows.shape[1], _LEAST_SWAPS_A_FEATURE)
    for index in range(rows.shape[1]):
        others = np.roll(rows[:, index], 1)
        changed = np.flatnonzero(others != rows[:, index])
        if len(changed):
            tried = changed[:most_tried]
            swapped = rows[tried]
            swapped[:, index] = others[tried]
            change = np.abs(risks(swapped) - base[tried]).sum()
            moved[index] += change * len(changed) / len(tried)
    return (moved / moved.sum()).round(6)


def _offered(
    spec: Spec, features: Sequence[Feature], imputer: Imputer, risks: Risks, rows: np.ndarray
) -> tuple[Spec, list[str]]:
    """The spec without what the model lacks, or responds to in the wrong direction."""
    kept, notes = [], []
    for index, feature in enumerate(features):
        if feature.modifiable and not feature.randomised:
            improved = rows.copy()
            improved[:, index] = _improved(feature, imputer.distributions[index], rows[:, index])
            for position, other in enumerate(features):
                if other.derived and (other.derived.kind, other.derived.of) == (
                    "change",
                    feature.name,
                ):
                    improved[:, position] += improved[:, index] - rows[:, index]
            if (risks(improved) - risks(rows)).mean() > 0:
                notes.append(
                    f"{feature.name} is not offered for scenarios: on average the model's risk "
                    f"rises when it changes to {feature.better}, which the spec calls better."
                )
                feature = dataclasses.replace(feature, modifiable=False)
        kept.append(feature)
    names = {feature.name for feature in kept}
    modifiable = {feature.name for feature in kept if feature.modifiable}
    offers = []
    for offer in spec.interventions:
        if lacking := (set(offer.changed) - modifiable) | (set(offer.needs) - names):
            notes.append(f"Intervention {offer.name} is not offered: it needs {min(lacking)}.")
        else:
            offers.append(offer)
    return spec.offering(kept, offers), notes


def _improved(feature: Feature, distribution: Distribution, values: np.ndarray) -> np.ndarray:
    if feature.is_categorical:
        return np.full_like(values, feature.encode(feature.better))
    step = values.std() / 2 * (1 if feature.better == "higher" else -1)
    return np.clip(values + step, distribution.low, distribution.high)


def _example(manifest: Manifest, by_risk: np.ndarray) -> np.ndarray:
    """A patient of raised risk, with no rare value, to whom as many interventions as may apply."""
    encoder = Encoder(manifest)

    def merit(row: np.ndarray) -> tuple[int, int]:
        applicable = sum(
            all(
                rule.holds(encoder.features[encoder.index[name]], row[encoder.index[name]])
                for name, rule in offer.when.items()
            )
            for offer in manifest.spec.interventions
        )
        return -int(encoder.unfamiliar(row[None]).sum()), applicable

    return max(by_risk[len(by_risk) * 7 // 10 : len(by_risk) * 9 // 10], key=merit)
