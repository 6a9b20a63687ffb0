"""Prints spec/data/training.lua: what PyTorch computes for spec/training/pytorch_spec.lua.

usage: python scripts/torch_training.py > spec/data/training.lua
"""
import torch
from torch import nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler

torch.set_default_dtype(torch.float64)


def small_network():
    return nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 2))


class Attending(nn.Module):
    """Causal attention of x to itself, then attention of that to its first two times."""

    def __init__(self):
        super().__init__()
        self.own = nn.MultiheadAttention(4, 2, batch_first=True)
        self.cross = nn.MultiheadAttention(4, 1, bias=False, batch_first=True)

    def forward(self, x):
        y = self.own(x, x, x, attn_mask=torch.ones(3, 3, dtype=torch.bool).triu(1))[0]
        return self.cross(y, x[:, :2], y[:, :2])[0]


class Recurring(nn.Module):
    """Goes over x twice, the second time from the state that the first left. Gives all it made."""

    def __init__(self, layer, **options):
        super().__init__()
        self.rnn = layer(3, 2, batch_first=True, **options)

    def forward(self, x):
        first, state = self.rnn(x)
        second, state = self.rnn(x, state)
        parts = state if isinstance(state, tuple) else [state]
        results = [first, second] + [part.transpose(0, 1) for part in parts]
        return torch.cat([result.flatten(1) for result in results], 1)


def sgd(params):
    return optim.SGD(params, lr=0.1)


def case(model, shape, optimizer=sgd, loss=F.mse_loss):
    return model, shape, optimizer, loss


CASES = {
    "Linear": case(nn.Linear(3, 2), [4, 3]),
    "Embedding": case(nn.Embedding(4, 2), [2, 3]),
    "Flatten": case(nn.Sequential(nn.Flatten(), nn.Linear(6, 1)), [2, 2, 3]),
    "LayerNorm": case(nn.LayerNorm(3), [2, 2, 3]),
    "LayerNorm over two axes": case(nn.LayerNorm([2, 3], eps=0.1, bias=False), [2, 2, 3]),
    "LayerNorm without weights": case(
        nn.Sequential(nn.Linear(3, 3), nn.LayerNorm([2, 3], elementwise_affine=False)), [2, 2, 3]),
    "BatchNorm1d": case(nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)), [4, 3]),
    "BatchNorm1d without weights": case(
        nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(2, affine=False)), [2, 2, 3]),
    "BatchNorm2d": case(nn.BatchNorm2d(2, eps=0.01, momentum=0.3), [2, 2, 2, 3]),
    "Conv1d": case(nn.Conv1d(2, 2, 3, stride=2, padding=1), [2, 2, 5]),
    "Conv2d": case(
        nn.Conv2d(2, 4, (2, 3), stride=(2, 1), padding=1, dilation=(1, 2), groups=2), [2, 2, 3, 4]),
    "ConvTranspose2d": case(
        nn.ConvTranspose2d(2, 1, 2, stride=2, padding=1, output_padding=1, bias=False), [2, 2, 2, 3]),
    "MaxPool2d": case(nn.Sequential(nn.Linear(4, 4), nn.MaxPool2d(2)), [2, 1, 4, 4]),
    "AvgPool2d": case(
        nn.Sequential(nn.Linear(3, 3), nn.AvgPool2d(3, 2, 1, count_include_pad=False)), [2, 1, 3, 3]),
    "RMSNorm": case(nn.RMSNorm(3), [2, 2, 3]),
    "RMSNorm over two axes": case(nn.RMSNorm([2, 3], eps=0.1), [2, 2, 3]),
    "MultiheadAttention": case(Attending(), [2, 3, 4]),
    "LSTM": case(Recurring(nn.LSTM), [2, 4, 3]),
    "LSTM with options": case(Recurring(nn.LSTM, num_layers=2, bias=False, bidirectional=True), [2, 3, 3]),
    "GRU": case(Recurring(nn.GRU, bias=False), [2, 4, 3]),
    "GRU with options": case(Recurring(nn.GRU, num_layers=2, bidirectional=True), [2, 3, 3]),
    "AdamW": case(small_network(), [4, 3], optim.AdamW),
    "AdamW with options": case(
        small_network(), [4, 3],
        lambda params: optim.AdamW(params, lr=0.1, betas=(0.8, 0.9), eps=0.01, weight_decay=0.5)),
    "l1_loss": case(small_network(), [4, 3], loss=F.l1_loss),
    "huber_loss": case(
        small_network(), [4, 3], loss=lambda y, t: F.huber_loss(y, t, reduction="sum", delta=0.5)),
    "bce_with_logits": case(small_network(), [4, 3], loss=F.binary_cross_entropy_with_logits),
}

SCHEDULES = {
    "step_decay": lambda opt: lr_scheduler.StepLR(opt, 3),
    "exponential_decay": lambda opt: lr_scheduler.ExponentialLR(opt, 0.9),
    "cosine_decay": lambda opt: lr_scheduler.CosineAnnealingLR(opt, 7, 0.1),
    "linear_warmup": lambda opt: lr_scheduler.SequentialLR(
        opt, [lr_scheduler.LinearLR(opt, 1 / 4, total_iters=3), lr_scheduler.ExponentialLR(opt, 0.9)], [4]),
}


def lua(value):
    if isinstance(value, torch.Tensor):
        return lua({"shape": list(value.shape), "values": value.flatten().tolist()})
    if isinstance(value, dict):
        return "{" + ", ".join(f'["{key}"] = {lua(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ", ".join(map(lua, value)) + "}"
    return repr(float(f"{value:.12g}") if isinstance(value, float) else value)


def draw(shape):
    return (torch.rand(shape) * 2 - 1).round(decimals=3)


def train(model, shape, optimizer, loss_of):
    """Three steps from random weights, then a prediction."""
    torch.manual_seed(1)
    for parameter in model.parameters():
        parameter.data = draw(parameter.shape)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    x = torch.randint(4, shape) if isinstance(model, nn.Embedding) else draw(shape)
    target = draw(model.eval()(x).shape).abs()
    opt, losses = optimizer(model.train().parameters()), []
    for _ in range(3):
        opt.zero_grad()
        loss = loss_of(model(x), target)
        loss.backward()
        opt.step()
        losses.append(loss.item())
    return {"before": before, "x": x, "target": target, "losses": losses,
            "after": model.state_dict(), "prediction": model.eval()(x)}


def rates(make):
    opt = optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.5)
    schedule, seen = make(opt), []
    for _ in range(8):
        seen.append(opt.param_groups[0]["lr"])
        opt.step()
        schedule.step()
    return seen


print(f"-- Written by scripts/torch_training.py with PyTorch {torch.__version__}. Do not edit.")
print("return { runs = {")
for name, parts in CASES.items():
    print(f'["{name}"] = {{')
    for key, value in train(*parts).items():
        print(f"  {key} = {lua(value)},")
    print("},")
print("}, rates = {")
for name, make in SCHEDULES.items():
    print(f"{name} = {lua(rates(make))},")
print("} }")
