"""CSTD's neck: FPN and PAN, built from the CBS, ELAN, MP and SPP blocks of YOLOv7 (Wang et al. 2022)."""

from collections.abc import Sequence

from keras import KerasTensor, layers

from tfdefect.layers.norm import BatchNorm


def cbs(features: KerasTensor, width: int, kernel_size: int, name: str, stride: int = 1) -> KerasTensor:
    """Convolution, batch norm, SiLU."""
    features = layers.Conv2D(width, kernel_size, stride, "same", use_bias=False, name=f"{name}_conv")(features)
    return layers.Activation("silu", name=f"{name}_silu")(BatchNorm(name=f"{name}_norm")(features))


def elan(features: KerasTensor, width: int, depth: int, name: str) -> KerasTensor:
    """A chain of `depth` convolutions, every stage of which is kept and merged."""
    stages = [cbs(features, width, 1, f"{name}_bypass"), cbs(features, width, 1, f"{name}_entry")]
    for index in range(depth):
        stages.append(cbs(stages[-1], width // 2, 3, f"{name}_{index}"))
    return cbs(layers.Concatenate(name=f"{name}_stages")(stages), width, 1, f"{name}_merge")


def mp(features: KerasTensor, width: int, name: str) -> list[KerasTensor]:
    """Half the resolution in two ways, by pooling and by stride, each with `width` channels."""
    pooled = cbs(layers.MaxPooling2D(2, name=f"{name}_pool")(features), width, 1, f"{name}_pooled")
    return [pooled, cbs(cbs(features, width, 1, f"{name}_entry"), width, 3, f"{name}_strided", stride=2)]


def spp(features: KerasTensor, width: int, name: str) -> KerasTensor:
    """Max pools of 5, 9 and 13 cells beside a bypass. Chained pools of 5 give the larger two for less work."""
    main = features
    for index, kernel_size in enumerate((1, 3, 1)):
        main = cbs(main, width, kernel_size, f"{name}_before{index}")
    pools = [main]
    for pool_size in (5, 9, 13):
        pools.append(layers.MaxPooling2D(5, 1, "same", name=f"{name}_pool{pool_size}")(pools[-1]))
    main = layers.Concatenate(name=f"{name}_pools")(pools)
    for index, kernel_size in enumerate((1, 3)):
        main = cbs(main, width, kernel_size, f"{name}_after{index}")
    both = layers.Concatenate(name=f"{name}_both")([main, cbs(features, width, 1, f"{name}_bypass")])
    return cbs(both, width, 1, f"{name}_merge")


def pan_neck(maps: Sequence[KerasTensor], width: int, depth: int) -> list[KerasTensor]:
    """Maps at strides 8, 16 and 32 → the same strides, with `width`, twice and four times as many channels."""
    levels = [*maps[:2], spp(maps[2], 4 * width, "neck_spp")]
    for level in (1, 0):
        name, channels = f"neck_up{level}", width * 2**level
        coarse = layers.UpSampling2D(name=f"{name}_resize")(cbs(levels[level + 1], channels, 1, f"{name}_reduce"))
        joined = layers.Concatenate(name=f"{name}_join")([cbs(levels[level], channels, 1, f"{name}_lateral"), coarse])
        levels[level] = elan(joined, channels, depth, name)
    for level in (1, 2):
        name, channels = f"neck_down{level}", width * 2**level
        fine = mp(levels[level - 1], channels // 2, f"{name}_mp")
        levels[level] = elan(layers.Concatenate(name=f"{name}_join")([*fine, levels[level]]), channels, depth, name)
    return levels
