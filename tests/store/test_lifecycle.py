"""Any order of publishing, promoting, cleaning up and restarting, on a real store."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from helpers.stores import SIGNATURE, SPECS, ModelFolder, files
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from acsrisk.schemas.manifest import load_manifest
from acsrisk.service.monitoring.metrics import Metrics
from acsrisk.service.registry import Registry
from acsrisk.service.settings import Settings
from acsrisk.store.layout import version_folders
from acsrisk.workflows.versions import prune

EXAMPLES = int(os.environ.get("LIFECYCLE_EXAMPLES", 30))
KINDS, POSITIONS = st.sampled_from(list(SPECS)), st.integers(0, 7)


class Lifecycle(RuleBasedStateMachine):
    """One service runs throughout, and a replica starts afresh after every step."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.model = ModelFolder(self.root / "store" / "m")
        # Another model, so that deleting every version of this one does not empty the store.
        ModelFolder(self.root / "store" / "other").copy_in()
        self.kinds, self.whole, self.barred = {}, set(), set()
        # Copied in by hand, with nothing but its neighbours to say how it stands.
        self.unrecorded, self.held_by_neighbours = set(), set()
        self.highest, self.served_kind = 0, None
        self.restart_service()

    def teardown(self):
        shutil.rmtree(self.root)

    def start_worker(self):
        options = Settings(models=self.root / "store", device="cpu")
        self.service = Registry(options, Metrics(), memory_file=self.memory)

    @property
    def serving(self):
        for _ in range(3):
            self.service.poll()
        served = self.service.served.get("m")
        return served.default.version if served and served.default else None

    def pick(self, versions, position):
        return sorted(versions)[position % len(versions)]

    def add(self, kind, held, by_hand):
        self.highest = version = self.highest + 1
        before = self.serving if self.serving == self.model.default else None
        (self.model.copy_in if by_hand else self.model.publish)(kind, version=version, held=held)
        self.kinds[version] = kind
        self.whole.add(version)
        catalogue = self.model.catalogue()
        if by_hand:
            self.unrecorded.add(version)
        else:
            self.note_records(catalogue)
        if held or version in catalogue.decision.held:
            (self.held_by_neighbours if by_hand and not held else self.barred).add(version)
        if before and kind == self.kinds[before] and not held and not catalogue.fault:
            assert self.serving == version

    def note_records(self, catalogue):
        recorded = {entry.version for entry in catalogue.history.entries}
        self.unrecorded -= recorded
        self.barred |= self.held_by_neighbours & recorded

    @initialize(kind=KINDS, by_hand=st.booleans())
    def first(self, kind, by_hand):
        self.add(kind, False, by_hand)
        assert self.serving == 1

    @rule(kind=KINDS, held=st.booleans())
    def publish(self, kind, held):
        self.add(kind, held, by_hand=False)

    @rule(kind=KINDS, held=st.booleans())
    def copy_in(self, kind, held):
        self.add(kind, held, by_hand=True)

    @precondition(lambda self: self.whole)
    @rule(position=POSITIONS)
    def promote_or_roll_back(self, position):
        version = self.pick(self.whole, position)
        self.model.promote(version)
        self.note_records(self.model.catalogue())
        self.barred |= {newer for newer in self.whole if newer > version}
        self.barred.discard(version)
        self.held_by_neighbours.discard(version)
        self.served_kind = None
        assert self.serving == self.model.default == version

    @precondition(lambda self: self.whole)
    @rule(position=POSITIONS, file=st.sampled_from([None, "model.onnx", "manifest.json"]))
    def delete_or_damage(self, position, file):
        version = self.pick(self.whole, position)
        serving, default = self.serving, self.model.default
        if file:
            self.model.damage(version, file)
        else:
            self.model.delete(version)
        self.whole.remove(version)
        if version in (serving, default) or default is None:
            self.held_by_neighbours.clear()  # What held them is gone without trace.
            return
        after = self.model.catalogue()
        assert self.serving == serving
        if after.default != default:
            assert self.unrecorded and after.default is None and "promote" in after.fault

    @precondition(lambda self: self.whole)
    @rule(keep=st.integers(0, 1))
    def prune(self, keep):
        before = self.model.catalogue()
        if before.default is not None and not before.fault:
            self.whole -= set(prune(self.model.folder, keep, SIGNATURE))
            self.note_records(self.model.catalogue())
            assert self.model.default == before.default

    @rule()
    def restart_service(self):
        self.memory = Path(tempfile.mkdtemp(dir=self.root), "memory")
        self.served_kind = None
        self.start_worker()

    @rule()
    def replace_worker(self):
        before = self.serving
        self.start_worker()
        assert self.serving == before or before not in self.whole

    @invariant()
    def only_what_earned_it_serves(self):
        answering = {self.serving, self.model.default}
        assert not answering & (self.barred | self.held_by_neighbours)

    @invariant()
    def replicas_agree(self):
        serving, replica = self.serving, self.model.catalogue()
        if serving is not None and serving not in self.whole:
            return  # What was loaded goes on serving after its files are damaged.
        is_recorded = not self.unrecorded and version_folders(self.model.folder)
        if is_recorded or None not in (serving, replica.default):
            assert serving == replica.default

    @invariant()
    def units_change_only_by_promotion(self):
        if (serving := self.serving) is not None:
            kind = self.kinds[serving] == "lb"
            assert self.served_kind in (None, kind)
            self.served_kind = kind


def test_no_order_of_events_lets_the_wrong_version_answer(monkeypatch):
    # Each bundle is parsed once and no network runs: neither has a part in the choice.
    engine = SimpleNamespace(device="cpu", name="onnxruntime")
    monkeypatch.setattr("acsrisk.inference.model.open_engine", lambda *_: engine)
    monkeypatch.setattr("acsrisk.store.bundle.load_manifest", cache(load_manifest))
    monkeypatch.setattr("helpers.stores.files", cache(files))
    monkeypatch.setattr("acsrisk.service.registry.return_freed_memory", lambda: None)
    run_state_machine_as_test(
        Lifecycle, settings=settings(max_examples=EXAMPLES, stateful_step_count=16)
    )
