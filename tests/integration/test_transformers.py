"""transformers against the CPU: small models from their configs, and pretrained ones from the hub."""

import itertools
import random

import pytest
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

from examples import resnet
from examples.language_model import generate
from tests.models import tiny_llama
from tests.support import assert_matches_cpu, assert_settles, count

slow = pytest.mark.slow
PROMPTS = torch.tensor([[0, 0, 5, 6, 7], [3, 9, 4, 8, 2]])


def continued(model, **options):
    ids = PROMPTS.to(model.device)
    settings = {"max_new_tokens": 6, "eos_token_id": None, "pad_token_id": 0, **options}
    return model.generate(ids, attention_mask=ids != 0, **settings).cpu()


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 3, "num_return_sequences": 2},
        pytest.param({"cache_implementation": "static"}, marks=slow),
        pytest.param({"num_beams": 2, "cache_implementation": "static"}, marks=slow),
        pytest.param({"repetition_penalty": 1.5, "no_repeat_ngram_size": 2}, marks=slow),
    ],
    ids=["beams", "static cache", "beams with a static cache", "penalties"],
)
def test_generate_picks_the_cpus_tokens(options):
    def program(device):
        model = tiny_llama().to(device).eval()
        return assert_settles(lambda: continued(model, **options), calls=3)

    assert_matches_cpu(program)


def test_generate_still_shows_the_prompt_to_an_option_that_needs_it():
    def tokens(device, **options):
        model, ids = tiny_llama().eval().to(device), torch.arange(3, 60)[None].to(device)
        return model.generate(ids, max_new_tokens=1, pad_token_id=0, **options).tolist()

    assert (
        tokens("tpu", encoder_no_repeat_ngram_size=1) == tokens("cpu", encoder_no_repeat_ngram_size=1) != tokens("cpu")
    )


def tiny_bart():
    from transformers import BartConfig, BartForConditionalGeneration

    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
    return BartForConditionalGeneration(BartConfig(vocab_size=64, d_model=16, **sides))


@pytest.mark.parametrize("make", [tiny_llama, tiny_bart])
def test_a_sampled_token_of_a_padded_batch_is_one_launch(make):
    model, ids, launches = make().eval().to("tpu"), PROMPTS.to("tpu"), []
    model.register_forward_pre_hook(lambda *_: launches.append(count("launches")))
    lengths = {"min_new_tokens": 12, "max_new_tokens": 12}
    model.generate(ids, attention_mask=(ids != 0).long(), do_sample=True, top_p=0.8, pad_token_id=0, **lengths)
    assert launches[11] - launches[4] == 7


def test_generate_samples_from_the_cpus_distribution():
    def first_tokens(model):
        ids = PROMPTS[1:].expand(4000, -1).to(model.device)
        options = {"do_sample": True, "top_k": 8, "top_p": 0.8, "temperature": 0.7, "max_new_tokens": 1}
        output = model.generate(ids, output_scores=True, return_dict_in_generate=True, pad_token_id=0, **options)
        return output.sequences[:, -1].cpu(), output.scores[0][0].softmax(0).cpu()

    model = tiny_llama().eval()
    _, expected = first_tokens(model)
    model.to("tpu")
    (drawn, chances), (again, _), _ = assert_settles(lambda: first_tokens(model), calls=3)
    assert_close(chances, expected, rtol=0, atol=1e-4)
    assert (expected[drawn] > 0).all()
    assert_close(drawn.bincount(minlength=len(expected)) / len(drawn), expected, rtol=0, atol=0.03)
    assert not torch.equal(drawn, again)


def train(folder, model, resume=None, **options):
    """Returns the loss at each step, and the programs that had been made by then."""
    losses, programs = [], []

    class Notes(transformers.TrainerCallback):
        def on_log(self, *_, logs, **__):
            if "loss" in logs:
                losses.append(logs["loss"])
                programs.append(count("compiles") + count("disk_hits"))

    rows = torch.randint(64, (8, 8), generator=torch.Generator().manual_seed(0))
    settings = {"max_steps": 6, "per_device_train_batch_size": 2, "learning_rate": 1e-2, "logging_steps": 1, **options}
    arguments = transformers.TrainingArguments(folder, report_to="none", disable_tqdm=True, save_steps=3, **settings)
    data = [{"input_ids": row, "labels": row} for row in rows]
    transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Notes]).train(resume)
    return losses, programs


def test_trainer_in_bfloat16_with_checkpointing_follows_the_cpu(tmp_path):
    expected, _ = train(tmp_path, tiny_llama(), use_cpu=True)
    model = tiny_llama()
    losses, programs = train(tmp_path, model, bf16=True, gradient_checkpointing=True)
    assert model.device.type == "tpu"
    assert losses == pytest.approx(expected, abs=0.03)
    assert losses != pytest.approx(expected, abs=1e-5)
    assert programs[2] == programs[-1]


def test_trainer_resumes_with_the_same_dropout(tmp_path):
    whole, resumed = tiny_llama(attention_dropout=0.5), tiny_llama(attention_dropout=0.5)
    losses, _ = train(tmp_path, whole)
    assert train(tmp_path, resumed, resume=str(tmp_path / "checkpoint-3"))[0] == pytest.approx(losses[3:], abs=1e-5)
    assert_close(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize("device_map", ["tpu", "auto"])
def test_a_device_map_loads_straight_to_the_device(device_map, tmp_path):
    original = tiny_llama(tie_word_embeddings=True)
    original.to("tpu").save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, device_map=device_map)
    assert all(weight.is_tpu for weight in model.parameters())
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert_close(model.state_dict(), original.state_dict(), check_device=False, rtol=0, atol=0)


@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=slow)]
)
def test_a_pretrained_model_picks_the_cpus_tokens(name):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = AutoTokenizer.from_pretrained(name)("The history of the computer begins with", return_tensors="pt")
    expected = model.generate(**prompt, do_sample=False, max_new_tokens=16, eos_token_id=None)[0, -16:].tolist()
    assert list(generate(model.to("tpu"), prompt["input_ids"].to("tpu"), 16, temperature=0)) == expected
    # The prompt's program and the one for every later token, unless an example's test has loaded them.
    assert count("compiles") + count("disk_hits") <= 2


def photo():
    return Image.fromarray(load_sample_image("china.jpg"))


def assert_same_answer(actual, expected):
    if isinstance(expected, list | dict):
        assert len(actual) == len(expected) > 0
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same_answer(actual[key], expected[key])
    else:
        assert actual == (pytest.approx(expected, abs=1e-3) if isinstance(expected, float) else expected)


@pytest.mark.parametrize(
    ("task", "name", "make_input", "options"),
    [
        ("text-generation", "distilbert/distilgpt2", lambda: "The sun", {"do_sample": False, "max_new_tokens": 1}),
        pytest.param("fill-mask", "google-bert/bert-base-uncased", lambda: "Paris is in [MASK].", {}, marks=slow),
        pytest.param("image-classification", "google/vit-base-patch16-224", photo, {}, marks=slow),
    ],
    ids=["gpt2", "bert", "vit"],
)
def test_a_pipeline_gives_the_cpus_answer(task, name, make_input, options):
    on_the_device = pipeline(task, name, device="tpu")
    assert on_the_device.model.device.type == "tpu"
    answers = assert_settles(lambda: on_the_device(make_input(), **options), calls=3)
    assert_same_answer(answers[-1], pipeline(task, name, device="cpu")(make_input(), **options))


@slow
def test_detr_detects_as_the_cpu_does():
    """Its backbone is timm's, which needs torchvision. The same weights fit transformers' own ResNet."""
    name = "facebook/detr-resnet-50"
    config = transformers.AutoConfig.from_pretrained(name)
    config.backbone_config = transformers.ResNetConfig(out_indices=[1, 2, 3, 4])
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    for n in range(3):
        parts |= {f"conv{n + 1}": f"layer.{n}.convolution", f"bn{n + 1}": f"layer.{n}.normalization"}
    names = {"conv1": "embedder.embedder.convolution", "bn1": "embedder.embedder.normalization"}
    for stage, (timms, ours) in itertools.product(range(4), parts.items()):
        names[rf"layer{stage + 1}.(\d+).{timms}"] = rf"encoder.stages.{stage}.layers.\1.{ours}"
    renames = {f"backbone.conv_encoder.model.{timms}": f"backbone.model.{ours}" for timms, ours in names.items()}
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(photo(), return_tensors="pt")

    @torch.no_grad()
    def program(device):
        options = {"config": config, "key_mapping": renames, "device_map": device, "output_loading_info": True}
        model, loading = transformers.DetrForObjectDetection.from_pretrained(name, **options)
        assert not loading["missing_keys"]

        def detect():
            output = model(**inputs.to(device))
            return output.logits.cpu(), output.pred_boxes.cpu()

        return assert_settles(detect, calls=3)

    assert_matches_cpu(program, rtol=1e-3, atol=2e-3)


@slow
def test_t5_translates_with_beams():
    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    inputs = tokenizer("translate English to German: The house is wonderful.", return_tensors="pt")

    def program(device):
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small", device_map=device)
        *_, tokens = assert_settles(lambda: model.generate(**inputs.to(device), num_beams=2).cpu(), calls=3)
        assert tokenizer.decode(tokens[0], skip_special_tokens=True) == "Das Haus ist wunderbar."
        return tokens

    assert_matches_cpu(program)


def generated_sound():
    seconds = torch.arange(32_000) / 16_000
    return (torch.sin(900 * seconds * (1 + seconds)) * torch.sin(9 * seconds) + 0.05 * torch.randn(32_000)).numpy()


@slow
def test_whisper_transcribes_as_the_cpu_does():
    extractor = transformers.AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
    features = extractor(generated_sound(), sampling_rate=16_000, return_tensors="pt").input_features

    def program(device):
        model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny", device_map=device)
        options = {"max_new_tokens": 8, "return_dict_in_generate": True, "output_logits": True}
        *_, output = assert_settles(lambda: model.generate(features.to(device), **options), calls=3)
        return output.sequences, output.logits

    assert_matches_cpu(program, rtol=1e-3, atol=2e-3)


@slow
def test_wav2vec2_gives_the_cpus_logits():
    sound = torch.from_numpy(generated_sound())[None]

    @torch.no_grad()
    def program(device):
        model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h", device_map=device)
        return assert_settles(lambda: model(sound.to(device)).logits.cpu(), calls=3)

    assert_matches_cpu(program, rtol=1e-3, atol=2e-3)


@slow
def test_the_resnet_example_classifies_a_photo_as_the_cpu_does_and_learns_the_digits(capsys):
    def lines_on(device):
        resnet.main(["--device", device])
        return capsys.readouterr().out.splitlines()

    lines = lines_on("tpu")
    assert lines[1] == lines_on("cpu")[1]
    assert float(lines[-1].split()[1].rstrip("%")) > 95


@pytest.mark.parametrize("window", [None, 4])
def test_continuous_batching_has_few_programs_for_any_mix_of_requests(window):
    from transformers import ContinuousBatchingConfig, GenerationConfig

    chance, model = random.Random(0), tiny_llama(layers=2, sliding_window=window).eval()
    mixes = [[[chance.randrange(3, 64) for _ in range(chance.randint(2, 9))] for _ in range(n)] for n in (3, 2, 4, 3)]
    options = {
        "generation_config": GenerationConfig(max_new_tokens=4, do_sample=False, eos_token_id=-1, pad_token_id=0),
        "continuous_batching_config": ContinuousBatchingConfig(num_blocks=16, max_batch_tokens=32),
        "progress_bar": False,
    }

    def answers(mix):
        return [each.generated_tokens for each in model.generate_batch(mix, **options).values()]

    expected = [answers(mix) for mix in mixes]
    model.to("tpu")
    assert [answers(mix) for mix in mixes[:-1]] == expected[:-1]
    torch.tpu.reset_stats()
    assert answers(mixes[-1]) == expected[-1]
    assert (count("compiles"), count("donations") > 0) == (0, True)
