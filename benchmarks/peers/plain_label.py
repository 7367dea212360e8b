"""Labeling as one would first write it: a reader per clip, one `generate` per view, and pycocoevalcap.

Takes a job as JSON on standard input, and prints each clip-view's caption and score. torch uses a GPU, or all cores.
"""

import json
import sys

import torch
import transformers

from benchmarks.peers.plain_scoring import with_scores


def main() -> None:
    import decord  # it can crash if it comes before torch

    job = json.load(sys.stdin)
    size, precision = job["size"], getattr(torch, job["precision"])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = transformers.AutoProcessor.from_pretrained(
        job["model"], do_image_splitting=False, size={"longest_edge": size}
    )
    model = transformers.AutoModelForImageTextToText.from_pretrained(job["model"], dtype=precision).to(device)
    turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": job["prompt"]}]}
    prompt = processor.apply_chat_template([turn], add_generation_prompt=True)
    rows = job["rows"]
    for row in rows:
        frame = decord.VideoReader(row["uri"], width=size, height=size)[row["frame"]].asnumpy()
        inputs = processor(text=prompt, images=[frame], return_tensors="pt").to(device, precision)
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=job["max_tokens"])
        row["caption"] = processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()
    print(json.dumps(with_scores(rows)))


if __name__ == "__main__":
    main()
