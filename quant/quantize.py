"""Run a job in its work folder, and score its files. Finished steps are kept, so a rerun resumes."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version

from threadpoolctl import threadpool_limits

from edgekit.model import reports
from edgekit.model.header import read_header
from edgekit.quant import quality, workfolder
from edgekit.quant.forecast import forecast
from edgekit.quant.job import QuantizeJob
from edgekit.quant.pipeline import IMATRIX_FILE, Pipeline, QuantizeResult
from edgekit.system import storage
from edgekit.system.errors import EdgekitError, RefusedError
from edgekit.system.progress import OnProgress, unreported


def quantize(job: QuantizeJob, on_progress: OnProgress = unreported, *, score: bool = True) -> list[QuantizeResult]:
    """Make the job's files. With `score`, also measure each one's quality and save its report."""
    cores = job.options.cores
    storage.check_free_space(job.folder, forecast(job, cores).disk_bytes - workfolder.reusable_bytes(job.folder))
    storage.check_free_space(next(iter(job.recipes)).parent, sum(recipe.budget for recipe in job.recipes.values()))
    is_kept = job.options.work is not None
    with workfolder.locked(job.folder, _fingerprint(job), is_kept=is_kept), threadpool_limits(job.options.threads):
        if job.options.calibration and job.options.calibration.is_dir():
            workfolder.save_sample(job.folder, job.options.calibration, job.text)
        try:
            pipeline = Pipeline(job, cores, on_progress)
            pipeline.calibrate()
            results = pipeline.write()
        except RefusedError:  # the source is unusable, so there is nothing to resume
            if not is_kept:
                workfolder.remove(job.folder)
            raise
        if score:
            headers = [result.header for result in results]
            scores = quality.report(headers, pipeline.original, None, on_progress, job.options.threads)
            results = [replace(result, quality=found) for result, found in zip(results, scores, strict=True)]
        results = _move_into_place(job, results)
        if is_kept:
            pipeline.remove_rounded()
        else:
            workfolder.remove(job.folder)
    for result in results:
        if result.quality:
            reports.save(result.header, asdict(result.quality), job.source.label, None)
    return results


def _move_into_place(job: QuantizeJob, results: Sequence[QuantizeResult]) -> list[QuantizeResult]:
    """Move the finished files out of the work folder."""
    save_imatrix = job.options.save_imatrix
    for output in [*job.recipes, save_imatrix] if save_imatrix else job.recipes:
        try:
            storage.check_output(output, overwrite=job.options.overwrite)  # hours may have passed since `prepare`
        except RefusedError as error:
            raise EdgekitError(str(error)) from None
    if save_imatrix:
        storage.write_atomically(save_imatrix, (job.folder / IMATRIX_FILE).read_bytes())
    moved = []
    for output, result in zip(job.recipes, results, strict=True):
        with storage.atomic_output(output) as partial:
            shutil.move(result.header.path, partial)  # a chosen work folder may be on another disk
        moved.append(replace(result, header=read_header(output)))
    return moved


def _fingerprint(job: QuantizeJob) -> str:
    """A hash of all that the work folder's contents depend on."""
    digest = hashlib.sha256(f"{version('edgekit')} {job.source.fingerprint()} {job.options.effort} {job.text}".encode())
    digest.update(f"{job.options.rotate} {job.options.pruning}".encode())
    for name, squares in (job.given_importance or {}).items():
        digest.update(name.encode() + squares.tobytes())
    return digest.hexdigest()
