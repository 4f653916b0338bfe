"""A device that computes on the CPU but refuses what a GPU refuses. It is global, so register it in a subprocess."""

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "simulated"
aten = torch.ops.aten
MIXED_DEVICE_OPERATIONS = (aten.copy_, aten.index, aten.index_put_, aten._index_put_impl_)


class SimulatedTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=f"{NAME}:0", **layout)
        tensor.host_values = values
        return tensor

    def tolist(self):
        return self.host_values.tolist()

    # Torch makes tensors from lists with Python dispatch turned off, so these make them on the host.
    def new_tensor(self, data):
        return SimulatedTensor(self.host_values.new_tensor(data))

    def __getitem__(self, key):
        return SimulatedTensor(self.host_values[tree_map_only(SimulatedTensor, lambda each: each.host_values, key)])

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run_operation(operation, *args, **kwargs or {})


def run_operation(operation, *args, **kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    has_host_tensor = any(each.ndim and not isinstance(each, SimulatedTensor) for each in tensors)
    is_index_on_device = operation.overloadpacket is aten.index and not isinstance(args[0], SimulatedTensor)
    if (has_host_tensor and operation.overloadpacket not in MIXED_DEVICE_OPERATIONS) or is_index_on_device:
        raise RuntimeError(f"{operation} got tensors on both cpu and {NAME}.")
    is_copy_to_host = kwargs.get("device") == torch.device("cpu")
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    host_args, host_kwargs = tree_map(lambda each: getattr(each, "host_values", each), (args, kwargs))
    result = operation(*host_args, **host_kwargs)
    if operation._schema.is_mutable:
        return kwargs.get("out", args[0]) if result is not None else None
    return result if is_copy_to_host else tree_map_only(torch.Tensor, SimulatedTensor, result)


def register_device():
    """Returns the libraries, which the caller must keep alive."""
    _setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
    torch.inference_mode = torch.no_grad  # a tensor subclass cannot make views in inference mode
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    make_tensor = torch.tensor
    torch.tensor = lambda data, device="cpu", **options: make_tensor(data, **options).to(device)
    fallback, operations = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    fallback.fallback(run_operation, "PrivateUse1")
    operations.impl("arange.start_step", lambda *a, **k: run_operation(aten.arange.start_step, *a, **k), "PrivateUse1")
    return fallback, operations
