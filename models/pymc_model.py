"""The PyMC model of a mixture. Means, covariances and their parts are in the data's units."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from parsimix.models import variables
from parsimix.models.components import independent
from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.discrete import CONCENTRATION, DISPERSION
from parsimix.models.components.distributions import (
    factored_gaussians,
    gaussians,
    inverse_wishart,
    uniform_rotation,
)
from parsimix.models.components.low_rank import STRENGTH_SCALE, STRENGTH_SHAPE
from parsimix.models.components.resolved import data_settings, resolve
from parsimix.models.guard import guarded
from parsimix.models.hyperparameters import Learned
from parsimix.models.marks import MODELS, Mark, fingerprints
from parsimix.models.mixture import Mixture
from parsimix.models.observations import rows, tensors
from parsimix.models.partitions import distributions


def build_model(mixture: Mixture, truncation: int) -> pm.Model:
    """A model of its own for `mixture`, with `truncation` components."""
    model = pm.Model(model=None)
    add_mixture(model, mixture, truncation)
    return model


def add_mixture(model: pm.Model, mixture: Mixture, truncation: int, data: Any = None) -> None:
    """Add the variables of `mixture` to `model`, marked for our step method.

    If there is a tensor `data` (n, d), it takes the place of the mixture's table.
    """
    mixture.check()
    mark = Mark(mixture, truncation, f"{model.prefix}::" if model.prefix else "")
    mark.rows, mark.tensor = _unused(model, "x"), data is not None
    mark.recentered = mark.tensor and _follows_average(mixture, data)
    with model:
        named = add_hyperparameters(model, mixture)
        mark.hyperparameters = {key: variable.name for key, variable in named.items()}
        earlier = set(model.named_vars)
        with pytensor.config.change_flags(floatX="float64"):  # as the kernels and the data are
            _Builder(model, mixture.given(named), mark, data).build()
    added = [name for name in model.named_vars if name not in earlier]
    mark.fingerprints = fingerprints(model.root, mark, added)
    for name in added:
        variable = model.named_vars[name]
        if variable in model.basic_RVs:
            variable.tag.parsimix_mark = mark
        if variable in model.free_RVs:
            mark.free.append(name.removeprefix(mark.prefix))
    for role, graph in (("hyperparameter", named.values()), ("in_data", [data] * mark.tensor)):
        for variable in set(ancestors(graph)) & set(model.root.free_RVs):
            setattr(variable.tag, f"parsimix_{role}", True)
    MODELS.add(model.root)


def _follows_average(mixture: Mixture, data: Any) -> bool:
    """A fixed centre would act as a prior on an intercept, and so hold back uncentred slopes.

    An average over another mixture's labels would tie those together.
    """
    stated = any(getattr(mixture.prior, name, None) is not None for name in ("mean", "means"))
    nested = any(hasattr(variable.tag, "parsimix_mark") for variable in ancestors([data]))
    return tensors.is_random(data) and not nested and (mixture.standardize or not stated)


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

    def __init__(self, model: pm.Model, mixture: Mixture, mark: Mark, data: Any) -> None:
        self.mixture, self.family, self.slots = mixture, mixture.family, mark.truncation
        self.model, self.mark, self.data, (self.n, self.d) = model, mark, data, mixture.shape
        coordinates, prefix = variables.coordinates(mixture, self.slots), mark.prefix
        dimensions = variables.dimensions(mixture).items()
        self.dims = {name: tuple(prefix + dim for dim in dims) for name, dims in dimensions}
        self.shapes = {
            n: tuple(len(coordinates.get(i, ())) for i in dims) for n, dims in dimensions
        }
        if mark.tensor:  # `pm.set_data` may change the number of rows
            del coordinates["row"]
            self.n = tensors.count_rows(data, mixture.table)
            self.add_dimension("row", self.n)
        model.add_coords({prefix + name: values for name, values in coordinates.items()})
        if mark.tensor:
            self.data = data * 1
            self.data.tag.parsimix_data = prefix
            settings = data_settings(mixture, mark.recentered).items()
            center, *others = (pm.Data(name, value) for name, value in settings)
            center = center + self.data.mean(axis=0) if mark.recentered else center
            self.mixture = mixture.in_units(center, *others)

    def add_dimension(self, name: str, length: Any) -> None:
        if self.mark.prefix + name not in self.model.coords:
            self.model.add_coord(self.mark.prefix + name, length=length)

    def options(self, name: str) -> dict[str, Any]:
        """Our step works on the values themselves, so nothing is transformed."""
        shape, dims = self.shapes.get(name, ()), self.dims.get(name) or None
        return {"shape": shape, "dims": dims, "default_transform": None}

    def free(self, distribution: Any, name: str, *parameters: Any) -> Any:
        return distribution(name, *parameters, **self.options(name))

    def record(self, name: str, value: Any) -> Any:
        return pm.Deterministic(name, value, dims=self.dims.get(name))

    def build(self) -> None:
        weights, labelling = self.partition()
        labelling = labelling._replace(parameter=guarded(labelling.parameter))
        own, records = {"weights": weights}, self.mixture.table.records
        if self.family.low_rank:
            own |= self.factor_analysers()
        elif self.d:
            own["means"], factors = self.components()
            own["sds" if self.family.diagonal else "factors"] = factors
        mixture = rows.Components(own | self.rates(), self.mixture.trees, *records[2:])
        random = self.mark.tensor and tensors.is_random(self.data)
        recorded = self.data if self.mark.tensor else pt.constant(self.mixture.table.cells)
        cells, dims = None if random else self.cells(), self.dims

        labels = rows.labels(
            "labels",
            labelling,
            mixture,
            pt.zeros((self.n, self.d)) if random else recorded,  # only its shape is read
            cells is None and not random,
            dtype=variables.label_dtype(self.slots).name,
            dims=dims["labels"],
        )
        sizes = self.record("sizes", distributions.count_labels(labels, self.slots))
        self.record("K", (sizes > 0).sum())
        self.record("entropy", variables.entropy(pt, sizes, self.n))
        if cells is not None:
            rows.latent_cells("cells", labels, mixture, recorded, cells, dims=dims["cells"])
        if random:
            pm.Potential(self.mark.rows, mixture.log_given(labels, recorded), dims=dims["labels"])
        else:
            rows.observed_rows(self.mark.rows, labels, mixture, recorded, dims=dims["x"])

    def cells(self) -> rows.Cells | None:
        """Those that are latent. `pm.Data` may come to have some, unless it is said to be exact."""
        table = self.mixture.table
        if self.mark.tensor and table.requested_resolution != 0:
            cells = rows.Cells(*tensors.LatentCells(table).make_node(self.data).outputs)
            self.add_dimension("cell", cells.positions.shape[0])
            return cells
        if table.bounds() is None:
            return None
        cells = rows.find_cells(table)
        self.model.add_coord(self.mark.prefix + "cell", np.arange(len(cells.positions)))
        return cells

    def partition(self) -> tuple[Any, distributions.Labelling]:
        """Add the weights; return them and the prior of the labels."""
        prior = self.mixture.partition
        prior = prior.conditional(prior.add_latent())
        if variables.breaks_sticks(self.mixture):
            sticks = self.free(pm.Exponential, "sticks", vars(prior)["alpha"])
            weights = self.record("weights", variables.stick_weights(pt, sticks))
            return weights, distributions.independent_labels(weights)
        dims = self.dims["sizes"]
        sizes = distributions.cluster_sizes("real_sizes", prior, self.n, self.slots, dims=dims)
        sizes = pt.floor(sizes).astype("int64")
        shapes = distributions.weight_shapes(prior, sizes)
        log_masses = self.free(distributions.log_gamma, "log_masses", shapes)
        weights = self.record("weights", variables.mass_weights(pt, log_masses))
        return weights, distributions.shuffled_labels(sizes)

    def components(self) -> tuple[Any, Any]:
        """Add their variables; return the means, and the factors of `covariances`."""
        prior, (mean, kappa, dof, scale) = self.mixture.prior, resolve(self.mixture)
        center, unit, dims = self.mixture.center, self.mixture.scale, self.dims["means"]
        if not isinstance(prior, independent.IndependentPrior):
            kappa = self.hyperparameter(kappa)
            factors = self.covariances(self.conjugate_parts(dof, scale))
            centers = pt.broadcast_to(center + unit * mean, (self.slots, self.d))
            return gaussians("means", centers, factors / pt.sqrt(kappa), dims=dims), factors
        own = prior.has_covariances
        factors = self.covariances(self.own_parts() if own else self.conjugate_parts(dof, scale))
        if prior.means is not None and not self.mixture.standardize:
            center, unit = np.zeros(self.d), np.ones(self.d)
        means = independent.DEFAULTS["means"]() if prior.means is None else prior.means
        return self.free(independent.independent_means, "means", means, center, unit), factors

    def factor_analysers(self) -> dict[str, Any]:
        """Add a low-rank family's variables; return the means, the noise and the loadings."""
        (mean, kappa, dof, scale), unit = resolve(self.mixture), self.mixture.scale
        kappa, dof = self.hyperparameter(kappa), self.hyperparameter(dof)
        noise = self.free(pm.InverseGamma, "noise", dof / 2, self.scale(dof, scale) / 2)
        strengths = self.free(pm.InverseGamma, "strengths", STRENGTH_SHAPE, STRENGTH_SCALE)
        sds = pt.sqrt(noise[:, None] * strengths[..., None, :])
        loadings = pt.atleast_Nd(self.free(pm.Normal, "loadings", 0, sds), n=3)
        centers = pt.broadcast_to(self.mixture.center + unit * mean, (self.slots, self.d))
        spreads = pt.sqrt(noise / kappa), loadings / pt.sqrt(kappa)
        means = factored_gaussians("means", centers, *spreads, dims=self.dims["means"])
        return {"means": means, "noise": noise, "loadings": loadings}

    def rates(self) -> dict[str, Any]:
        """Add the discrete columns' variables; return the rates, and any dispersion."""
        if not (trees := self.mixture.trees):
            return {}
        concentration, dispersion = (
            each.add(dims=self.dims[each.name]) if self.shapes[each.name][0] else pt.zeros(0)
            for each in (CONCENTRATION, DISPERSION)
        )
        shapes = trees.shapes(pt, concentration, dispersion)
        masses = self.free(distributions.log_gamma, "branches", shapes)
        rates = self.record("rates", trees.rates(pt, masses, dispersion))
        return {"rates": rates} | ({"dispersion": dispersion} if len(trees.counts) else {})

    def scale(self, dof: Any, scale: Any) -> Any:
        """The prior's scale in the data's units, after adding it if it is learned."""
        full, unit = self.family.full, self.mixture.scale
        if isinstance(scale, Learned):
            spread = scale.add(shape=self.shapes["spread"], dims=self.dims["spread"] or None)
            scale = dof * spread * (np.eye(self.d) if full else np.ones(self.d))
        return pt.as_tensor(scale * (unit[:, None] * unit if full else unit**2))

    def hyperparameter(self, value: Any) -> Any:
        return pt.as_tensor((value.add() if isinstance(value, Learned) else value) * np.float64(1))

    def conjugate_parts(self, dof: Any, scale: Any) -> dict[str, Any]:
        """Add the family's parts and their learned defaults, in the data's units."""
        family, dof = self.family, self.hyperparameter(dof)
        scale = self.scale(dof, scale)
        diagonal = scale.diagonal() if family.full else scale
        volume_scale = pt.exp(pt.log(diagonal).mean())
        variances = pm.InverseGamma, dof / 2, (scale[0] if family.spherical else scale) / 2
        priors = {
            matrix_name(family): (inverse_wishart, dof, scale) if family.full else variances,
            "volumes": (pm.InverseGamma, dof / 2, dof / 2),
            "volume": (pm.InverseGamma, dof / 2, volume_scale / 2),
            "rotation": (uniform_rotation,),
            "rotations": (uniform_rotation,),
        }
        return {p: self.free(priors[p][0], p, *priors[p][1:]) for p in part_dims(family)}

    def own_parts(self) -> dict[str, Any]:
        """Add the family's one part, made of the user's deviations and LKJ correlations."""
        prior, unit, name = self.mixture.prior, self.mixture.scale, matrix_name(self.family)
        if prior.sds is not None and not self.mixture.standardize:
            unit = np.ones(self.d)
        sds = independent.DEFAULTS["sds"]() if prior.sds is None else prior.sds
        if self.family.full:
            eta = prior.lkj or independent.DEFAULT_LKJ
            return {name: self.free(independent.lkj_covariances, name, sds, unit, eta)}
        unit = unit[0] if self.family.spherical else unit
        return {name: self.free(independent.squared_deviations, name, sds, unit)}

    def covariances(self, parts: dict[str, Any]) -> Any:
        """Record them; return Cholesky factors, or standard deviations if they are diagonal."""
        family = self.family
        whole = assemble(pt, family, parts, self.slots, self.d)
        derived = {"covariances": whole}
        if family.diagonal:
            derived = {"variances": whole, "covariances": whole[..., None] * np.eye(self.d)}
        for derived_name, value in derived.items():
            if derived_name not in parts:
                self.record(derived_name, value)
        return pt.sqrt(whole) if family.diagonal else pt.linalg.cholesky(whole)
