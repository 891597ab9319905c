"""Nanbeige: Llama's layers, run several times over with a cache for each pass."""

from gguf import GGUFWriter

from edgekit.quant.convert.llama import Llama


class Nanbeige(Llama):
    name = "nanbeige"

    def write_metadata(self, writer: GGUFWriter) -> None:
        super().write_metadata(writer)
        # By name, because the gguf package does not know this architecture.
        writer.add_uint32("nanbeige.num_loops", self.count("num_loops", 1))
        writer.add_bool("nanbeige.skip_loop_final_norm", bool(self.config.get("skip_loop_final_norm")))
