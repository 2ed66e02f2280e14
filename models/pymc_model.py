"""The PyMC model of a mixture. Means, covariances and their parts are in the data's units."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors

from parsimix.models import variables
from parsimix.models.compat import groups_of
from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.distributions import gaussians, inverse_wishart, uniform_rotation
from parsimix.models.components.resolved import resolve
from parsimix.models.guard import guarded
from parsimix.models.hyperparameters import Learned
from parsimix.models.marks import Mark, fingerprints, marks_of
from parsimix.models.mixture import Mixture
from parsimix.models.observations import rows
from parsimix.models.partitions import distributions


def build_model(mixture: Mixture, truncation: int) -> pm.Model:
    """A model of its own for `mixture`, with `truncation` components."""
    model = pm.Model(model=None)
    add_mixture(model, mixture, truncation)
    return model


def add_mixture(model: pm.Model, mixture: Mixture, truncation: int) -> None:
    """Add the variables of `mixture` to `model`, marked for our step method."""
    mixture.check()
    mark = Mark(mixture, truncation, f"{model.prefix}::" if model.prefix else "")
    with model:
        named = add_hyperparameters(model, mixture)
        mark.hyperparameters = {key: variable.name for key, variable in named.items()}
        earlier = set(model.named_vars)
        with pytensor.config.change_flags(floatX="float64"):  # as the kernels and the data are
            _Builder(model, mixture.given(named), truncation, mark.prefix).build()
    added = [name for name in model.named_vars if name not in earlier]
    mark.fingerprints = fingerprints(model.root, mark, added)
    for name in added:
        variable = model.named_vars[name]
        if variable in model.basic_RVs:
            variable.tag.parsimix_mark = mark
        if variable in model.free_RVs:
            mark.free.append(name.removeprefix(mark.prefix))
    for variable in set(ancestors(named.values())) & set(model.root.free_RVs):
        variable.tag.parsimix_hyperparameter = True


def add_hyperparameters(model: pm.Model, mixture: Mixture) -> dict[str, Any]:
    """Make each of `mixture.variables` a named variable of `model`, with all it is drawn from."""
    named = {}
    for key, variable in mixture.variables.items():
        name = key.split(".")[1]
        _register(model, variable, name)
        if variable not in model.root.named_vars.values():
            variable = pm.Deterministic(_unused(model, name), variable, model=model)
        named[key] = variable
    return named


def _register(model: pm.Model, variable: Any, name: str) -> None:
    """Register the unregistered random variables that `variable` is or depends on."""
    if variable.owner is None or variable in model.root.basic_RVs:
        return
    op = variable.owner.op
    if not isinstance(op, pt.random.op.RandomVariable | pm.SymbolicRandomVariable):
        for parent in variable.owner.inputs:
            _register(model, parent, f"{name}_base")
        return
    # A distribution such as Truncated holds another as an input, which is no variable of its own.
    for parent in variable.owner.inputs:
        if isinstance(op, pt.random.op.RandomVariable):
            _register(model, parent, f"{name}_base")
        else:
            for ancestor in ancestors([parent]):
                if ancestor.name:
                    _register(model, ancestor, ancestor.name)
    model.register_rv(variable, variable.name or _unused(model, name))


def _unused(model: pm.Model, name: str) -> str:
    while model.name_for(name) in model.named_vars:
        name += "_value"
    return name


class _Builder:
    """Adds one mixture's variables to the model in context."""

    def __init__(self, model: pm.Model, mixture: Mixture, slots: int, prefix: str) -> None:
        self.mixture, self.family, self.slots = mixture, mixture.family, slots
        self.n, self.d = mixture.shape
        coordinates, self.bounds = variables.coordinates(mixture, slots), mixture.bounds()
        n_cells = 0 if self.bounds is None else np.count_nonzero(self.bounds[0] < self.bounds[1])
        coordinates["cell"] = np.arange(n_cells)
        model.add_coords({prefix + name: values for name, values in coordinates.items()})
        dimensions = variables.dimensions(mixture).items()
        self.dims = {name: tuple(prefix + dim for dim in dims) for name, dims in dimensions}
        self.shapes = {name: tuple(len(coordinates[i]) for i in dims) for name, dims in dimensions}

    def free(self, distribution: Any, name: str, *parameters: Any) -> Any:
        """Our step works on the values themselves, so nothing is transformed."""
        shape, dims = self.shapes.get(name, ()), self.dims.get(name) or None
        return distribution(name, *parameters, shape=shape, dims=dims, default_transform=None)

    def record(self, name: str, value: Any) -> Any:
        return pm.Deterministic(name, value, dims=self.dims.get(name))

    def build(self) -> None:
        weights, labelling = self.partition()
        labelling = labelling._replace(parameter=guarded(labelling.parameter))
        mean, kappa, dof, scale = self.component_prior()
        factors = self.covariances(dof, scale)
        centers = pt.broadcast_to(mean, (self.slots, self.d))
        means = gaussians("means", centers, factors / pt.sqrt(kappa), dims=self.dims["means"])
        mixture = rows.Components(weights, means, factors)
        recorded, dims = pt.constant(self.mixture.table.values), self.dims

        dtype, exact = variables.label_dtype(self.slots).name, self.bounds is None
        labels = rows.labels(
            "labels", labelling, mixture, recorded, exact, dtype=dtype, dims=dims["labels"]
        )
        sizes = self.record("sizes", distributions.count_labels(labels, self.slots))
        self.record("K", (sizes > 0).sum())
        self.record("entropy", variables.entropy(pt, sizes, self.n))
        if self.bounds is not None:
            filled = variables.filled_values(self.mixture)
            rows.latent_cells(
                "cells", labels, mixture, recorded, self.bounds, filled, dims=dims["cells"]
            )
        rows.observed_rows("x", labels, mixture, recorded, dims=dims["x"])

    def partition(self) -> tuple[Any, distributions.Labelling]:
        """Add the weights; return them and the prior of the labels."""
        prior = self.mixture.partition
        prior = prior.conditional(prior.add_latent())
        if variables.breaks_sticks(self.mixture):
            sticks = self.free(pm.Exponential, "sticks", vars(prior)["alpha"])
            weights = self.record("weights", variables.stick_weights(pt, sticks))
            return weights, distributions.independent_labels(weights, self.n)
        dims = self.dims["sizes"]
        sizes = distributions.cluster_sizes("real_sizes", prior, self.n, self.slots, dims=dims)
        sizes = pt.floor(sizes).astype("int64")
        shapes = distributions.weight_shapes(prior, sizes)
        log_masses = self.free(distributions.log_gamma, "log_masses", shapes)
        weights = self.record("weights", variables.mass_weights(pt, log_masses))
        return weights, distributions.shuffled_labels(sizes, self.n)

    def component_prior(self) -> tuple[Any, Any, Any, Any]:
        """Add the learned defaults; return mean, kappa, dof and scale in the data's units."""
        mean, kappa, dof, scale = resolve(self.mixture)
        unit, matrix = self.mixture.scale, self.family.full
        kappa, dof = (each.add() if isinstance(each, Learned) else each for each in (kappa, dof))
        if isinstance(scale, Learned):
            spread = scale.add(shape=self.shapes["spread"], dims=self.dims["spread"] or None)
            scale = dof * spread * (np.eye(self.d) if matrix else np.ones(self.d))
        scale = scale * (np.outer(unit, unit) if matrix else unit**2)
        kappa, dof = (pt.as_tensor(value * np.float64(1)) for value in (kappa, dof))
        return self.mixture.center + unit * mean, kappa, dof, pt.as_tensor(scale)

    def covariances(self, dof: Any, scale: Any) -> Any:
        """Add the family's parts; return Cholesky factors, or standard deviations if diagonal."""
        family, name = self.family, matrix_name(self.family)
        diagonal = scale.diagonal() if family.full else scale
        volume_scale = pt.exp(pt.log(diagonal).mean())
        variances = pm.InverseGamma, dof / 2, (scale[0] if family.spherical else scale) / 2
        priors = {
            name: (inverse_wishart, dof, scale) if family.full else variances,
            "volumes": (pm.InverseGamma, dof / 2, dof / 2),
            "volume": (pm.InverseGamma, dof / 2, volume_scale / 2),
            "rotation": (uniform_rotation,),
            "rotations": (uniform_rotation,),
        }
        parts = {p: self.free(priors[p][0], p, *priors[p][1:]) for p in part_dims(family)}
        whole = assemble(pt, family, parts, self.slots, self.d)
        derived = {"covariances": whole}
        if family.diagonal:
            derived = {"variances": whole, "covariances": whole[..., None] * np.eye(self.d)}
        for derived_name, value in derived.items():
            if derived_name not in parts:
                self.record(derived_name, value)
        return pt.sqrt(whole) if family.diagonal else pt.linalg.cholesky(whole)


def _mark_of(model: pm.Model) -> Mark:
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a PyMC model, not {type(model).__name__}.")
    marks = [mark for mark in marks_of(model) if mark.prefix.startswith(model.prefix)]
    marks = [mark for mark in marks if mark.prefix.rstrip(":") == model.prefix] or marks
    if len(marks) != 1:
        raise ValueError(
            f"The model holds {len(marks)} mixtures. Pass the model that one call of "
            "px.mixture_model returned."
        )
    return marks[0]


def mixture_of(model: pm.Model) -> Mixture:
    """The one mixture in `model`."""
    return _mark_of(model).mixture


def is_nested(model: pm.Model) -> bool:
    """Whether the names of the one mixture in `model` carry a prefix."""
    return bool(_mark_of(model).prefix)


def plain_posterior(model: pm.Model, idata: Any) -> dict[str, xr.Dataset]:
    """The groups of `idata`, with the mixture's variables and dimensions under plain names."""
    mark = _mark_of(model)
    others = {name for m in marks_of(model) if m.prefix != mark.prefix for name in m.fingerprints}
    groups = {}
    for title, group in groups_of(idata).items():
        group = group.drop_vars(others, errors="ignore")
        own = [str(name) for name in group.variables if str(name).startswith(mark.prefix)]
        names = {name: name.removeprefix(mark.prefix) for name in own if mark.prefix}
        groups[title] = group.drop_vars(names.values(), errors="ignore").rename(names)
    return groups
