"""Traces the graphs that come with kasr and are missing, as after a change of their revision."""

import shutil

from kasr.export import graphs, quantize
from kasr.hub import catalogue
from kasr.hub.preset import Preset

if __name__ == "__main__":
    wanted = set()
    for preset in map(Preset.open, catalogue.folders()):
        # A graph's name needs the vocabulary, which WeNet's presets learn only from their download.
        converter = preset.config.get("checkpoint", {}).get("converter")
        if converter != "wenet" and preset.config["family"] != "rnn_lm":
            own = graphs.Graphs.of(preset)
            wanted |= set(filter(None, [own.path, own.encoder]))
    for path in wanted - set(graphs.BUNDLED.glob("*.zip")):
        shutil.copyfile(path, graphs.BUNDLED / path.name)
    for path in graphs.BUNDLED.glob("*.zip"):
        if path.name not in {path.name for path in wanted}:
            path.unlink()
    quantize.write_probe(graphs.BUNDLED / "probe.onnx")
