"""Labeling on `ray.data.llm`: tasks that read each view once, its vLLM processor, and pycocoevalcap.

Takes and prints the same as plain_label.py.
"""

import itertools
import json
import sys

from benchmarks.peers.plain_scoring import with_scores
from langview import runtime


def main() -> None:
    job = json.load(sys.stdin)
    runtime.connect()  # a private Ray that contacts nothing, as on our side
    import ray
    from ray.data.llm import build_processor, vLLMEngineProcessorConfig

    runtime.silence_loggers("ray", "ray.data")

    def read(view):
        import decord

        rows = json.loads(view["rows"])
        reader = decord.VideoReader(rows[0]["uri"], width=job["size"], height=job["size"])
        return [{"row": json.dumps(row), "pixels": reader[row["frame"]].asnumpy()} for row in rows]

    def ask(item):
        from PIL import Image

        content = [{"type": "image_pil", "image_pil": Image.fromarray(item["pixels"])}]
        return {
            "messages": [{"role": "user", "content": [*content, {"type": "text", "text": job["prompt"]}]}],
            "sampling_params": {"temperature": 0, "max_tokens": job["max_tokens"]},
        }

    tile = {"do_image_splitting": False, "size": {"longest_edge": job["size"]}}
    # Each stage is an actor. With a whole CPU each, they would leave a small machine none for the tasks.
    light = {"num_cpus": 0.1}
    on_cpus = {
        "placement_group_config": {"bundles": [{"CPU": 0.5, "GPU": 0}]},
        "runtime_env": {"env_vars": {"OMP_NUM_THREADS": str(int(job["cpus"] or 1))}},
    }
    config = vLLMEngineProcessorConfig(
        model_source=job["model"],
        engine_kwargs={"dtype": job["precision"], "mm_processor_kwargs": tile} | job["engine_args"],
        batch_size=16,
        prepare_multimodal_stage=light | {"chat_template_content_format": "openai"},  # or the prompt differs
        chat_template_stage=light,
        tokenize_stage=False,  # vLLM does both itself, and two actors fewer start sooner
        detokenize_stage=False,
        **(on_cpus if job["gpus"] == 0 else {}),
    )
    caption = build_processor(config, ask, lambda item: {"row": item["row"], "caption": item["generated_text"]})
    views = [{"rows": json.dumps(list(rows))} for _, rows in itertools.groupby(job["rows"], lambda row: row["view"])]
    done = caption(ray.data.from_items(views).flat_map(read)).take_all()
    print(json.dumps(with_scores([json.loads(item["row"]) | {"caption": item["caption"].strip()} for item in done])))


if __name__ == "__main__":
    main()
