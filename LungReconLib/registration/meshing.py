"""Closed meshes of a chosen size. They start as spheres, so no hole or tunnel in a label changes their topology."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.mesh import Mesh, sphere
from LungReconLib.registration.body import Body, body_within, nearest_in, oriented_tree
from LungReconLib.registration.nonrigid import BETWEEN_PATIENTS, register

# Where on each triangle the distance to the surface is measured.
_SAMPLES = np.array([[10, 1, 1], [1, 10, 1], [1, 1, 10], [4, 4, 4]]) / 12


@dataclass(frozen=True)
class FittedMesh:
    mesh: Mesh
    distance_mm: float  # mean distance to the body's surface, both ways


def wrap(body: Body, count: int) -> FittedMesh:
    """A mesh of `count` vertices, shrunk onto the body from the ellipsoid of its moments."""
    variances, axes = np.linalg.eigh(np.cov(body.inside.T))
    ball = sphere(count)
    ellipsoid = ball.moved_to(body.inside.mean(axis=0) + ball.vertices @ (axes * np.sqrt(5 * variances)) @ axes.T)
    return _fitted(ellipsoid, body, np.zeros((count, 3)), np.geomspace(count / 2, 0.3, 40))


class Template:
    """A mesh whose vertices are carried to the same anatomical places on other patients' lobes."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self._body = mesh, body_within(mesh)

    def fitted_to(self, body: Body) -> FittedMesh:
        warped = register(self._body, body, BETWEEN_PATIENTS).warp(self.mesh.vertices)
        return _fitted(self.mesh.moved_to(warped), body, warped, np.geomspace(10, 0.5, 5))


def _fitted(mesh: Mesh, body: Body, rest: Array, stiffnesses: Array) -> FittedMesh:
    """Pulls mesh and surface together from both sides, while the mesh's Laplacian stays near that of `rest`."""
    count, edges = len(mesh.vertices), mesh.edges()
    degree = np.bincount(edges[:, 0])
    laplacian = sparse.eye_array(count) - sparse.csr_array((1 / degree[edges[:, 0]], edges.T), (count, count))
    bending = laplacian.T @ laplacian
    corners = mesh.triangles.repeat(len(_SAMPLES), axis=0)
    weights = np.tile(_SAMPLES, (len(mesh.triangles), 1))
    sampling = sparse.csr_array((weights.ravel(), corners.ravel(), np.arange(0, corners.size + 1, 3)))
    theirs, their_normals = body.points[: len(corners)], body.normals[: len(corners)]
    for stiffness in stiffnesses:
        points, normals = sampling @ mesh.vertices, unit(mesh.area_vectors()).repeat(len(_SAMPLES), axis=0)
        near = body.nearest(points, normals)
        gaps = ((body.points[near] - points) * body.normals[near]).sum(axis=1) * body.coverage.shows(points, 3.0)
        back = nearest_in(oriented_tree(points, normals), theirs, their_normals)
        # Pulling the samples all the way to the surface's points, not only to its planes, spreads the vertices.
        rows = sparse.vstack([sampling, sampling[back]])
        goals = np.vstack([points + gaps[:, None] * body.normals[near], theirs])
        system = sparse.csc_array(rows.T @ rows + stiffness * bending)
        mesh = mesh.moved_to(splu(system).solve(rows.T @ goals + stiffness * (bending @ rest)))
    back_gaps = ((theirs - points[back]) * normals[back]).sum(axis=1)
    return FittedMesh(mesh, float(np.abs(np.concatenate([gaps, back_gaps])).mean()))
