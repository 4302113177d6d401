"""`pytorch-tabnet`'s network, with what is slow in it replaced by what gives the same numbers."""

import torch
from pytorch_tabnet.sparsemax import Sparsemax
from pytorch_tabnet.tab_network import GBN, GLU_Block, GLU_Layer, TabNetNoEmbeddings
from torch import Tensor, nn

from danetune.families.neural.rival import Rival
from danetune.families.neural.sizes import Shape
from danetune.families.tabnet import OWN_LAYERS, SHARED_LAYERS, TabNetParams


class _GatedLayer(nn.Module):
    """A fused GLU. The package slices the gate out, so each slice's gradient is a padded copy."""

    def __init__(self, layer: GLU_Layer) -> None:
        super().__init__()
        self.fc, self.bn = layer.fc, layer.bn

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.glu(self.bn(self.fc(x)))


class _GatedBlock(nn.Module):
    """The package's sends its scale to the device in every call, which a CUDA graph cannot do."""

    def __init__(self, block: GLU_Block) -> None:
        super().__init__()
        # Saved models name the shared weights after this, their first owner.
        self.shared_layers = block.shared_layers
        self.glu_layers, self._changes_size = block.glu_layers, block.first

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.glu_layers):
            x = layer(x) if self._changes_size and not index else (x + layer(x)) * 0.5**0.5
        return x


class _GhostNorm(nn.Module):
    """Skips the package's split and concatenation for one ghost batch, and in eval mode."""

    def __init__(self, norm: GBN) -> None:
        super().__init__()
        self.bn, self._rows = norm.bn, norm.virtual_batch_size

    def forward(self, x: Tensor) -> Tensor:
        if self.training and len(x) > self._rows:
            return torch.cat([self.bn(ghost) for ghost in x.chunk(-(-len(x) // self._rows))])
        normed: Tensor = self.bn(x)
        return normed


class _FiniteSparsemax(nn.Module):
    """The package's indexes out of range on NaN, which leaves a GPU unusable to the process."""

    def __init__(self, sparsemax: Sparsemax) -> None:
        super().__init__()
        self.sparsemax = sparsemax

    def forward(self, x: Tensor) -> Tensor:
        shares: Tensor = self.sparsemax(x.nan_to_num(0.0, 0.0, 0.0))
        return shares + 0 * x.detach()


def _replace_layers(module: nn.Module) -> None:
    for name, child in module.named_children():
        _replace_layers(child)
        ours = {
            GLU_Block: _GatedBlock,
            GLU_Layer: _GatedLayer,
            GBN: _GhostNorm,
            Sparsemax: _FiniteSparsemax,
        }
        if replacement := ours.get(type(child)):
            module.add_module(name, replacement(child))


class TabNet(Rival[TabNetParams]):
    def __init__(self, params: TabNetParams, shape: Shape) -> None:
        super().__init__(params, shape)
        self.pass_rows = max(self.pass_rows, params.ghost_batch)
        network = TabNetNoEmbeddings(
            shape.inputs,
            shape.outputs,
            n_d=params.width,
            n_a=params.width,
            n_steps=params.steps,
            gamma=params.gamma,
            n_independent=OWN_LAYERS,
            n_shared=SHARED_LAYERS,
            virtual_batch_size=params.ghost_batch,
            momentum=params.momentum,
        )
        self.encoder, self.head = network.encoder, network.final_mapping
        # The package fixes this one at 0.01, which lags far behind in a short fit.
        self.encoder.initial_bn.momentum = params.momentum
        # The inputs are scaled already. A rare flag, absent from the last few batches, would be
        # multiplied by hundreds under torch's 1e-5.
        self.encoder.initial_bn.eps = 0.25
        del self.encoder.group_attention_matrix
        _replace_layers(self.encoder)

    def start(self, x: Tensor) -> None:
        """An input that is constant in training gets a gain of 0, and no gradient to change it."""
        self.encoder.initial_bn.weight.copy_(x.amax(0) > x.amin(0))

    def _decide(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs, and each step's mask of [rows, inputs].

        The package's own loop multiplies each mask by an identity matrix of [inputs, inputs], which
        is most of the work on a wide table, and which stays behind when the net moves to a GPU.
        """
        encoder, width = self.encoder, self.params.width
        x = encoder.initial_bn(x)
        attention, prior = encoder.initial_splitter(x)[:, width:], torch.ones_like(x)
        masks, decisions = [], []
        for attend, transform in zip(
            encoder.att_transformers, encoder.feat_transformers, strict=True
        ):
            masks.append(mask := attend(prior, attention))
            prior = prior * (self.params.gamma - mask)
            decision, attention = transform(mask * x).split(width, 1)
            decisions.append(decision.relu())
        return self.head(sum(decisions)), masks

    def predict(self, x: Tensor) -> Tensor:
        return self._decide(x)[0]

    def learn(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The penalty is the masks' entropy, as a mean over rows and steps."""
        outputs, each = self._decide(x)
        masks = torch.stack(each)
        entropy = -(masks * torch.log(masks + self.encoder.epsilon)).sum(2).mean()
        return outputs, self.params.sparsity * entropy
