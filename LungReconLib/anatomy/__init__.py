"""From segmentations in any form to lobes, vessels, airways and tumor; phantoms."""
