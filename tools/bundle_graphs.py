"""Traces the graphs that come with kasr and are missing, as after a change of their revision."""

from kasr import files
from kasr.export import graphs
from kasr.hub import catalogue
from kasr.hub.preset import Preset

if __name__ == "__main__":
    opened = [Preset.open(name) for name in catalogue.folders()]
    # A graph's name needs the vocabulary, which WeNet's presets learn only from their download.
    presets = {
        graphs.file_name(preset): preset
        for preset in opened
        if preset.config.get("checkpoint", {}).get("converter") != "wenet"
    }
    for name, preset in presets.items():
        if not (graphs.BUNDLED / name).exists():
            with files.replacing(graphs.BUNDLED / name) as scratch:
                graphs.trace(preset, scratch)
    for path in graphs.BUNDLED.glob("*.zip"):
        if path.name not in presets:
            path.unlink()
