"""Traces the graphs that come with kasr. Run it after changing a layer or a bundled preset."""

from kasr import files
from kasr.export import graphs
from kasr.hub import catalogue
from kasr.hub.preset import Preset

if __name__ == "__main__":
    presets = {graphs.file_name(preset): preset for preset in map(Preset.open, catalogue.folders())}
    for name, preset in presets.items():
        with files.replacing(graphs.BUNDLED / name) as scratch:
            graphs.trace(preset, scratch)
    for path in graphs.BUNDLED.glob("*.zip"):
        if path.name not in presets:
            path.unlink()
