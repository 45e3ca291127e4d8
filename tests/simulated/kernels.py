"""The operators that torch has for CUDA alone, written out for the host. They refuse what the real ones refuse."""

import itertools

import torch

from tests.simulated.errors import fail

aten = torch.ops.aten


def _attend(query, key, value, bias, drop, causal, scale, generator):
    """On [..., length, size]."""
    scores = query.float() @ key.float().mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    scores = scores if bias is None else scores + bias
    if causal:
        scores = scores.masked_fill(~torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -torch.inf)
    weights = scores.softmax(dim=-1).masked_fill((scores == -torch.inf).all(dim=-1, keepdim=True), 0)
    kept = (torch.rand(weights.shape, generator=generator) >= drop) / (1 - drop) if drop else 1
    return weights, kept


def _forward(query, key, value, bias, drop, causal, scale, generator):
    weights, kept = _attend(query, key, value, bias, drop, causal, scale, generator)
    return ((weights * kept) @ value.float()).to(query.dtype)


def _backward(gradient, query, key, value, bias, drop, causal, scale, generator):
    weights, kept = _attend(query, key, value, bias, drop, causal, scale, generator)
    of_weights = gradient.float() @ value.float().mT * kept
    of_scores = weights * (of_weights - (of_weights * weights).sum(dim=-1, keepdim=True))
    scaled = of_scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    gradients = scaled @ key.float(), scaled.mT @ query.float(), (weights * kept).mT @ gradient.float()
    return [own.to(query.dtype) for own in gradients], of_scores


def _generator(seed):
    return torch.Generator().manual_seed(int(seed))


def _draw_seed(drop):
    """As on a GPU, attention without dropout takes no random numbers."""
    return torch.randint(2**31, ()) if drop else torch.tensor(0)


def _by_sequence(function, outputs, tensors, bounds, longest):
    """On [tokens, heads, size]. Rows outside every sequence are left unwritten, as on a GPU."""
    assert bounds.dtype == torch.int32 and bounds.diff().min() >= 0 and bounds.diff().max() <= longest
    assert len({tensor.dtype for tensor in tensors}) == 1
    results = [torch.full_like(tensors[0], torch.nan, memory_format=torch.contiguous_format) for _ in range(outputs)]
    for start, end in itertools.pairwise(bounds.tolist()):
        if end > start:
            parts = function(*(tensor[start:end].transpose(0, 1) for tensor in tensors))
            for result, part in zip(results, parts, strict=True):
                result[start:end] = part.transpose(0, 1)
    return results


def _varlen_forward(states, bounds, longest, drop, causal, scale):
    seed = _draw_seed(drop)
    options = (None, drop, causal, scale, _generator(seed))
    return _by_sequence(lambda *parts: [_forward(*parts, *options)], 1, states, bounds, longest)[0], seed


def _varlen_backward(tensors, bounds, longest, drop, causal, scale, seed):
    options = (None, drop, causal, scale, _generator(seed))
    return _by_sequence(lambda *parts: _backward(*parts, *options)[0], 3, tensors, bounds, longest)


def _ungrouped(query, key, value):
    """FlashAttention lets neighbouring query heads share a key and a value. The memory-efficient kernel does not."""
    return [query, *(own.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for own in (key, value))]


def flash_forward(query, key, value, bounds, _bounds, longest, _longest, drop, causal, debug, scale=None):
    if query.dtype == torch.float32 or query.shape[-1] % 8:
        raise RuntimeError("FlashAttention takes fp16 and bf16 alone, and a head size that is a multiple of 8.")
    output, seed = _varlen_forward(_ungrouped(query, key, value), bounds, longest, drop, causal, scale)
    return output, torch.zeros(0), seed, torch.zeros(0), torch.zeros(0)


def flash_backward(gradient, query, key, value, out, sums, bounds, _b, longest, _l, drop, causal, seed, _u, scale=None):
    tensors = [gradient, *_ungrouped(query, key, value)]
    of_query, *others = _varlen_backward(tensors, bounds, longest, drop, causal, scale, seed)
    return of_query, *(own.unflatten(1, (key.shape[1], -1)).sum(dim=2) for own in others)


def efficient_forward(query, key, value, bias, bounds, _bounds, longest, _l, drop, mask, sums=False, scale=None):
    assert len(query) == 1 and bias is None and query.shape[2] == key.shape[2]
    output, seed = _varlen_forward([query[0], key[0], value[0]], bounds, longest, drop, mask == 1, scale)
    return output[None], torch.zeros(int(sums)), seed, torch.zeros(0), longest, longest


def efficient_backward(gradient, query, key, value, bias, out, bounds, _b, longest, _l, sums, drop, seed, _o, mask, *_, **more):  # fmt: skip  # noqa: E501
    assert len(sums), "The forward pass was not asked for its log-sum-exp."
    if longest > query.shape[1]:
        fail(RuntimeError(f"Invalid max_seqlen_k:{longest}"))
    tensors = [gradient[0], query[0], key[0], value[0]]
    gradients = _varlen_backward(tensors, bounds, longest, drop, mask == 1, more.get("scale"), seed)
    return *(own[None] for own in gradients), None


def padded_forward(query, key, value, bias, sums, drop=0.0, causal=False, scale=None):
    seed = _draw_seed(drop)
    output = _forward(query, key, value, bias, drop, causal, scale, _generator(seed))
    return output.transpose(1, 2).contiguous().transpose(1, 2), torch.zeros(0), seed, torch.zeros(0)


def padded_backward(gradient, query, key, value, bias, out, sums, seed, _o, drop, wanted, causal=False, scale=None):
    gradients, of_bias = _backward(gradient, query, key, value, bias, drop, causal, scale, _generator(seed))
    as_cuda_has_them = [own.transpose(1, 2).contiguous().transpose(1, 2) for own in gradients]
    return *as_cuda_has_them, of_bias.to(query.dtype) if wanted[3] else None


def in_fp32(operator):
    """As tensor cores add up. The CPU's own half precision would also be very slow."""

    def kernel(*args, **kwargs):
        return operator(*(own.float() if own.itemsize == 2 else own for own in args), **kwargs).to(args[-1].dtype)

    return kernel


KERNELS = {
    aten.histc.default: lambda values, *args: aten.histc(values.float(), *args).to(values.dtype),  # also integers
    **{operator: in_fp32(operator) for operator in (aten.mm.default, aten.addmm.default, aten.bmm.default)},
    aten._flash_attention_forward.default: flash_forward,
    aten._flash_attention_backward.default: flash_backward,
    aten._efficient_attention_forward.default: efficient_forward,
    aten._efficient_attention_backward.default: efficient_backward,
    aten._scaled_dot_product_efficient_attention.default: padded_forward,
    aten._scaled_dot_product_efficient_attention_backward.default: padded_backward,
}


def fused_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, enable_gqa=False):
    """What scaled_dot_product_attention launches on CUDA: the mask as a bias, and one kernel."""
    if enable_gqa:
        key, value = (own.repeat_interleave(query.shape[1] // own.shape[1], dim=1) for own in (key, value))
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, query.new_full((), -torch.inf))
        attn_mask = attn_mask.expand(*query.shape[:-1], key.shape[-2])
    return aten._scaled_dot_product_efficient_attention(
        query, key, value, attn_mask, True, dropout_p, is_causal, scale=scale
    )[0]


def lstm_cell(from_input, from_hidden, cell, input_bias=None, hidden_bias=None):
    gates = from_input + from_hidden + (0 if input_bias is None else input_bias + hidden_bias)
    entering, forgetting, new, leaving = gates.chunk(4, dim=1)
    cell = forgetting.sigmoid() * cell + entering.sigmoid() * new.tanh()
    return leaving.sigmoid() * cell.tanh(), cell, gates
