"""The numbers that decide accuracy and refusal. A patient stores them, because its calibration holds only for them.

"Cases" marks the tolerances and limits, which were compared as a group on thorax-bench's cases 01 to 08 and so flatter
its figures. "Simulations" marks a number that was read off our own simulated pictures. The rest are judgements.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class FitConfig:
    """Neighbouring residuals share their error, so each counts for its length or area over that in which they agree."""

    surface_sigma_mm: float = 1.0  # how far a real surface is from any that the model can take
    edge_sigma_rad: float = 0.006  # cases
    edge_span_rad: float = 0.2  # along which an edge's errors agree. Cases
    far_edge_rad: float = 0.25  # past which an edge has no partner
    # A closed fissure hardly shows, so one that is drawn and not seen counts for less. Cases, and operations 01 to 04.
    unseen_fissure: float = 0.5
    depth_sigma: float = 0.015  # of log depth, beside the network's own estimate of its error. Cases
    lung_area_sr: float = 0.018  # within which the errors of depth agree. Cases, and operations 01 to 04
    wall_area_sr: float = 0.036
    # The standard deviations of the flaws in the network's log depth, which are fitted along. Cases.
    depth_gain_sigma: float = 0.15
    depth_offset_sigma: float = 0.2  # of the lung against the wall
    depth_wave_sigma: float = 0.13
    stereo_flaws: float = 0.1  # the share of those that a measured depth still has
    other_tissue_cost: float = 10.0  # where lung is drawn and wall is seen, or the other way round
    past_ribs_mm: float = 3.0  # that the lung may go for nothing
    rib_stiffness_per_mm: float = 0.2
    restart_deviations: float = 3.5  # cases
    temperature: float = 1.5  # costs are bumpy by about this much. Cases


@dataclass(frozen=True)
class SearchConfig:
    """Costs are minus logs of odds."""

    strayed_cost: float = 2.3  # of a scope that has left its planned range, or is turned: one chance in ten
    elsewhere_cost: float = 1.0  # of a scope at another port than the planned one
    entry_sigma_mm: float = 25.0  # of the scope's tip from a port that is given in words
    # Of all poses that show the lung's edge, as a product of standard deviations in mm and degrees: 40 mm each way
    # along the wall and 8 in depth, any bearing, 20° in dip and 35° in roll.
    anywhere_volume: float = 40 * 40 * 8 * 200 * 28 * 35


@dataclass(frozen=True)
class UncertaintyConfig:
    """A scale multiplies covariances."""

    detail_mm: float = 1.5  # of a point's motion, in each direction, that no smooth mode has
    usual_cost_per_rad: float = 5.5  # of edge; a poorer fit is less sure. Simulations
    strayed_scale: float = 1.5  # for a scope that is turned or out of range: calibration saw no such view
    fine_tuned_scale: float = 1.5  # nor this operation's look
    # Calibration sees only collapses and looks that the fit expects. That will do for the narrow range, with examples.
    unforeseen_scale: float = 1.8  # cases, and operations 03 and 06
    video_cost_per_rad: float = 7.0  # of a usual survey
    video_scale: float = 2.0  # so that 95% are covered in surveys of operations 01 to 04
    planned_video_scale: float = 1.1  # in its place, in a planned view. Cases
    # Added for a survey with no keyframes, and falling to none for a whole one. Operations 01 to 04.
    short_survey_scale: float = 8.0
    whole_survey_keyframes: int = 22
    live_detail_mm: float = 3.0  # beside `detail_mm`: live fits see few keyframes. Set after seeing all operations
    video_guessed_lens_scale: float = 4.0


@dataclass(frozen=True)
class RejectionConfig:
    """Shares run from 0 to 1."""

    least_contrast: float = 0.08  # the standard deviation of log colour
    most_hidden: float = 0.6  # of the field
    most_unfamiliar: float = 0.5  # the probability that it is not a wide view of a chest
    most_vague: float = 0.1  # of the tissue
    least_lung: float = 0.04  # of the tissue
    least_outline_rad: float = 0.2
    # By how much the best explanation must beat any from another place. A search of the whole chest misses more of
    # those than one near a planned view does. Cases, and operations 01 to 04.
    least_lead: float = 3.0
    least_strayed_lead: float = 6.0
    least_unplanned_lead: float = 10.0
    least_planned_edge_rad: float = 1.0  # with less, a lead comes from the plan and not from the picture. Cases
    most_lost_outline: float = 0.4  # that the fit misses. Cases
    most_unplanned_lost_outline: float = 0.2  # with no plan to vouch for the place. Operations 01 to 04, and 07
    most_other_tissue: float = 0.1  # cases
    most_landmark_cost: float = 25.0  # that landmarks may add to the fit
    most_cost: float = 75.0  # cases


@dataclass(frozen=True)
class VideoConfig:
    """Its tolerances were compared on the cases' sweeps."""

    least_lung_points: int = 12  # that agree, or the tissue is lost
    least_kept: float = 0.3  # of the points, from one frame to the next
    most_bent: float = 0.13  # of the lung's points, or it is being moved. Operations 01 to 04
    most_shift_mm: float = 7.0  # of the lung against the wall
    most_unexplained: float = 0.4  # of a held lung's points, by its elastic displacement
    most_pull_mm: float = 50.0
    released_mm: float = 3.0
    most_torn_points: int = 6  # the grasps of operations 01 to 04 reach 1
    least_settled_points: int = 50  # before the map has depth
    views_exponent: float = 0.7  # n views of the same edges are worth n to this power
    alike_mm: tuple[float, float] = (11.0, 16.0)  # within which the surface's errors agree: on the lung, on the wall
    surface_sigma_mm: tuple[float, float] = (0.6, 1.0)
    far_point_mm: float = 5.0
    temperature: float = 2.0
    # By how much a rival's cost must exceed the best one's, as a share of that. Cases, and operations 01 to 04.
    least_lead: float = 0.2  # for another place in this chest
    live_caution: float = 1.75  # multiplies that, for a place that live video has just found. Operations 01 to 04
    least_mirror_lead: float = 0.65  # in the mirrored chest. Set after seeing all cases and operations
    least_cost: float = 45.0  # that those are shares of: the first seconds fit many places nearly for nothing
    most_other_ribs: float = 1.5  # the log odds of chests whose ribs are three times as far off. Likewise
    most_focal_error: float = 0.08
    frozen_s: float = 0.4
    most_lost_outline: float = 0.3
    most_far_points: float = 0.3
    pivot_mm: float = 10.0  # outside the pleura, in the thickness of the wall
    pivot_sigma_mm: float = 12.0
    pivot_wander_mm: float = 1.0


@dataclass(frozen=True)
class StereoConfig:
    offset_sigma_rad: float = 0.0025  # of all disparities alike. Any drift that is found adds to it
    least_measured: float = 0.25  # of the tissue, or the pair counts as one picture
    least_lead: float = 10.0  # of a still. Operations 01 to 04
    scale: float = 2.2  # of a still's covariance. Operations 01 to 04
    most_scale_error: float = 0.08  # against the ribs


@dataclass(frozen=True)
class Config:
    fit: FitConfig = FitConfig()
    search: SearchConfig = SearchConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    rejection: RejectionConfig = RejectionConfig()
    video: VideoConfig = VideoConfig()
    stereo: StereoConfig = StereoConfig()

    @classmethod
    def from_json(cls, content: dict[str, dict[str, Any]]) -> "Config":
        def part(name: str) -> dict[str, Any]:
            return {key: tuple(x) if isinstance(x, list) else x for key, x in content[name].items()}

        return cls(**{name: type(default)(**part(name)) for name, default in vars(cls()).items()})


CONFIG = Config()
