"""vLLM: the fastest engine on an NVIDIA GPU."""

from webui.core.problems import Problem, problem
from webui.models.folder import has_template
from webui.models.locate import Source
from webui.serve.engine import Container
from webui.serve.engines.vllm import flags, hardware, obstacles
from webui.serve.engines.vllm.upstream import Vllm
from webui.serve.external.program import ProgramEngine
from webui.serve.external.upstream import SOCKET
from webui.serve.launch import Launch
from webui.system import programs
from webui.system.devices import Device, held_cards, reserved_bytes

_ANY_CARD = Device("cuda:0", "", 0)  # its size is unknown, so vLLM keeps its own share of the memory
_ONE_GPU = {"driver": "nvidia", "count": 1, "capabilities": ["gpu"]}


class VllmEngine(ProgramEngine):
    name = "vllm"
    title = "vLLM"
    order = 1
    program = "vllm"
    max_requests = 512
    max_choices = 16
    is_fastest_on_gpu = True
    keeps_packed = True
    own_card_bytes = hardware.CUDA_GRAPHS_BYTES
    upstream = Vllm
    container = Container(
        image="vllm/vllm-openai:v0.35.0",
        entrypoint_words=2,
        compose_settings={
            "ipc": "host",
            "environment": ["VLLM_NO_USAGE_STATS=1"],
            "deploy": {"resources": {"reservations": {"devices": [_ONE_GPU]}}},
        },
    )

    def model_obstacle(self, launch: Launch) -> Problem | None:
        if obstacle := obstacles.base_obstacle(launch.settings):
            return obstacle
        if not has_template(launch.settings.tokenizer):
            return problem("engine_unsupported.no_template")
        return None

    def adapter_obstacle(self, source: Source) -> Problem | None:
        return obstacles.adapter_obstacle(source)

    def command(self, launch: Launch) -> list[str]:
        own_flags = {"--uds": [SOCKET], "--disable-access-log-for-endpoints": ["/health"]}  # it is asked every second
        arguments = flags.arguments(launch, held_cards(), reserved_bytes(), own_flags)
        return [programs.require(self.program), *arguments]

    def environment(self, launch: Launch) -> dict[str, str]:
        return flags.environment(launch)

    def public_command(self, launch: Launch, host: str, port: int) -> list[str]:
        source = launch.source
        own_flags = {"--host": [host], "--port": [str(port)]}
        has_hub_base = source.adapter and source.revision
        if has_hub_base:
            own_flags["--revision"] = [str(source.revision)]
        subcommand, model, *options = flags.arguments(launch, [_ANY_CARD], None, own_flags)
        if source.adapter:
            options[options.index("--lora-modules") + 1] = f"{launch.name}={source.adapter}"
        if has_hub_base:
            model = source.base
        return [self.program, subcommand, model, *options]


ENGINE = VllmEngine()
