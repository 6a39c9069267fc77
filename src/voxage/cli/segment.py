"""`voxage segment`."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from voxage import api
from voxage.analysis.batch import DEFAULT_TIMEOUT_S, run_batch
from voxage.analysis.diarisation import Diarisation, DiarisedPredictor
from voxage.analysis.estimates import Estimator
from voxage.analysis.inputs import Lister
from voxage.analysis.items import Item
from voxage.analysis.jobs import Result
from voxage.analysis.segmentation import Segmenter, speaking_time
from voxage.audio import ReadOptions
from voxage.cli import options as o
from voxage.cli.batches import Inputs, choose_format, opened, reported, write_records
from voxage.cli.console import log, reporting
from voxage.errors import UsageError
from voxage.model.storage import model_path
from voxage.report.timelines import RttmLines, describe_speaking_time, text_grid

TimelineFormat = Literal["table", "jsonl", "csv", "parquet", "rttm", "textgrid"]


def segment(
    inputs: o.InputsArgument = None,
    model: o.ModelOption = None,
    prior: o.PriorOption = "population",
    scheme: o.SchemeOption = None,
    record_format: Annotated[TimelineFormat | None, o.FORMAT] = None,
    output: o.RecordsOutput = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw one recording's timeline: .png, .svg, .pdf.")
    ] = None,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="A diariser's turns: gives one record a speaker.")
    ] = None,
    keep: o.KeepOption = None,
    resume: o.ResumeOption = False,
    timeout: o.TimeoutOption = DEFAULT_TIMEOUT_S,
    ray: o.RayOption = None,
    channel: o.ChannelOption = None,
    start: o.StartOption = None,
    end: o.EndOption = None,
    encoding: o.EncodingOption = None,
    sample_rate: o.SampleRateOption = None,
    channels: o.ChannelsOption = None,
) -> None:
    """Tell which kind of voice speaks when: one record a turn."""
    with reporting():
        options = ReadOptions(sample_rate, encoding, channels, channel, start, end)
        estimator = Estimator(api.load(model).classifier, prior, scheme)
        listed, diarisation = (
            Inputs(inputs, Lister(options, keep or ())),
            rttm and Diarisation(rttm),
        )
        chosen = choose_format(record_format, output, rttm="rttm", textgrid="textgrid")
        if (plot or chosen == "textgrid") and listed.outline.n_items != 1:
            raise UsageError("a plot or a TextGrid shows one recording. Name just one.")
        if resume and (rttm or plot or chosen in ("rttm", "textgrid")):
            raise UsageError(
                "--resume takes no --rttm or --plot, and needs .jsonl, .csv or .parquet."
            )
        read = [model_path(model), *([rttm] if rttm else [])]
        if output:
            o.guard_output(output, chain(read, listed.files()))
        if plot:
            o.guard_plot(plot, chain(read, listed.files()))
            if output and output.resolve() == plot.resolve():
                raise UsageError(f"{plot} is named for both the records and the plot.")
        job = DiarisedPredictor(estimator) if diarisation else Segmenter(estimator)
        seconds = {"gender": Counter[str](), "age_group": Counter[str]()}
        latest: deque[Result] = deque(maxlen=1)

        def noted(result: Result) -> Result:
            for name, by_value in speaking_time(result.records).items():
                seconds[name].update(by_value)
            latest.append(result)
            return result

        def work(items: Iterable[Item]) -> Iterator[Result]:
            items = diarisation.attach(items) if diarisation else items
            return map(noted, run_batch(job, items, timeout_s=timeout, ray=ray))

        if chosen in ("rttm", "textgrid"):
            _write_timelines(work(listed.items()), listed.outline.n_items, chosen, output)
        else:
            write_records(listed, job, work, chosen, output, resume)
        if chosen == "table" and not output:
            print(f"\n{describe_speaking_time(seconds)}")
        elif not resume:
            for line in describe_speaking_time(seconds).splitlines():
                log.info("%s", line)
        if plot and not (result := latest[0]).records[0].error:
            from voxage.report.timeline_plot import plot_timeline  # Matplotlib is slow to import

            plot_timeline(result.records[0].source, result.turns, result.end_s, plot)


def _write_timelines(
    results: Iterator[Result], total: int | None, chosen: str, output: Path | None
) -> None:
    rttm_lines = RttmLines()
    with opened(output) as file:
        for result in reported(results, total):
            if not result.records[0].error:
                is_rttm = chosen == "rttm"
                file.write(
                    rttm_lines(result.turns) if is_rttm else text_grid(result.turns, result.end_s)
                )
                file.flush()
