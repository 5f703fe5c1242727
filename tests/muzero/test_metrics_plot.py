import numpy as np
import pytest
from PIL import Image

from fastenv.muzero import metrics_plot, plot_metrics

HEADER = (
    "seconds,steps,episodes,updates,mean_return,mean_length,loss,policy_loss,value_loss,reward_loss,network_share\n"
)
ROWS = "0.5,128,0,0,,,,,,,0.8\n1.5,256,3,2,-1.25,9,3,2.5,0.5,,0.8\n2.5,512,9,4,1e+06,7,2,1.5,0.25,,0.8\n"


@pytest.mark.parametrize("resaved", [False, True])
def test_each_column_is_drawn_where_it_has_values(tmp_path, resaved):
    text = ("\ufeff" + HEADER + ROWS).replace(",", ";").replace(".", ",") if resaved else HEADER + ROWS
    (tmp_path / "metrics.csv").write_text(text, encoding="utf-8")
    figure = metrics_plot._figure(metrics_plot.read_metrics(tmp_path / "metrics.csv"), "$run")
    drawn = {line.get_label(): line.get_xydata().tolist() for axes in figure.axes for line in axes.lines}
    assert drawn == {
        "mean_return": [[256, -1.25], [512, 1e6]],
        "mean_length": [[256, 9], [512, 7]],
        "policy": [[256, 2.5], [512, 1.5]],
        "value": [[256, 0.5], [512, 0.25]],
    }


def test_a_run_without_reports_is_drawn_and_a_wrong_file_is_named(tmp_path):
    (tmp_path / "metrics.csv").write_text(HEADER)
    with Image.open(plot_metrics(tmp_path)) as image:
        assert image.filename == str(tmp_path / "metrics.png") and np.asarray(image).std() > 0
    for text, message in ((HEADER + "1,many\n", "line 2: steps must be"), ("seconds,steps\n", "no column mean_return")):
        (tmp_path / "metrics.csv").write_text(text)
        with pytest.raises(ValueError, match=message):
            plot_metrics(tmp_path)
