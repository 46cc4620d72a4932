import json

import pytest

from gpuexp.tracking.tracker import Columns
from gpuexp.tracking.ui.views import saved_view


@pytest.mark.parametrize(
    ("shortest_s", "charted"), [(2e-6, "time_us"), (0.104, "time_ms"), (3, "time_s")]
)
def test_time_is_charted_in_a_unit_that_suits_it(shortest_s, charted):
    view = saved_view("name", 0, "", Columns([], ["time_s"], True, [], shortest_s))
    [chart] = json.loads(json.loads(view)["state"])["compareRunCharts"]
    assert chart["metricKey"] == charted
