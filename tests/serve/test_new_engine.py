"""A new engine is one file in webui/serve/engines, and no other file changes."""

import json

import openai

from tests.support import SYSTEM, copy_models, extended_package, tuneproof

TURNS = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Where is my parcel?"}]
TOY_ENGINE = '''
"""The built-in engine's server, with a mark on each choice."""

from contextlib import aclosing

from webui.serve.engine import Engine


class ToyEngine(Engine):
    name = "toy"
    title = "The toy engine"

    def serve(self, launch, command, folder):
        from webui.serve.engines.builtin.api import BuiltinServer
        from webui.serve.engines.builtin.model import ServedModel
        from webui.serve.server import listener

        class ToyServer(BuiltinServer):
            async def generate(self, request):
                async with aclosing(super().generate(request)) as pieces:
                    async for piece in pieces:
                        yield piece if "usage" in piece else piece | {"made_by": "toy"}

        listener(ToyServer(ServedModel(launch)), folder).run()


ENGINE = ToyEngine()
'''


def test_an_engine_from_one_file_is_accepted_checked_and_served(manager, trained, tmp_path):
    copy_models(trained, manager, "merged")
    assert tuneproof(manager, "deploy", "merged", "--engine", "toy").returncode == 2

    env = extended_package(tmp_path, {"serve/engines/toy.py": TOY_ENGINE})

    def command(*arguments):
        finished = tuneproof(manager, *arguments, "--json", env=env)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return json.loads(finished.stdout)

    # This process does not know the toy engine and can't read its job, so only commands touch the workspace.
    try:
        deployment = command("deploy", "merged", "--engine", "toy")
        assert deployment["engine"] == "toy"
        assert deployment["verdict"] == "pass"

        with openai.OpenAI(base_url=deployment["url"], api_key="unused", max_retries=0) as client:
            [choice] = client.chat.completions.create(model="merged", messages=TURNS).choices
        assert choice.message.content.startswith("Team: ")
        assert choice.made_by == "toy"
    finally:
        tuneproof(manager, "stop", "deploy-1", env=env)
