"""The losses and the assignment, against what the authors' code gave."""

import numpy as np
import pytest
import torch
from torchvision.ops import sigmoid_focal_loss

from reference_cases import REFERENCE
from zoo.anchors import LAST_PIXEL, move_anchors
from zoo_atss_efl.assignment import assign
from zoo_atss_efl.design import anchors_of
from zoo_atss_efl.loss import EqualizedFocalLoss
from zoo_atss_efl.objective import Targets, Truth, losses

STEPS = dict(np.load(REFERENCE / "atss-efl-r50/loss.npz"))
IMAGE = dict(np.load(REFERENCE / "atss-efl-r50/assignment.npz"))
LEVELS = anchors_of(tuple(IMAGE["input_size"][::-1]))
NONE = np.zeros((0, 4), np.float32)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual.detach(), expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def inputs(step, dtype=torch.float32):
    logits = torch.tensor(STEPS["logits"][step], dtype=dtype, requires_grad=True)
    return logits, torch.tensor(STEPS["targets"][step])


def test_three_steps_of_the_authors_with_a_restart_before_each():
    state = EqualizedFocalLoss(12).state_dict()
    for step in range(3):
        criterion = EqualizedFocalLoss(12)
        criterion.load_state_dict(state)
        logits, targets = inputs(step)
        (loss := criterion(logits, targets, float(STEPS["normalizer"][step]))).backward()
        state = criterion.state_dict()
        actual = {"loss": loss, "grad": logits.grad, "gamma": criterion.gammas, "ratio": criterion.pos_neg}
        for name, values in (actual | {key: state[key] for key in ("pos_grad", "neg_grad")}).items():
            assert_close(values, STEPS[name][step])


def test_the_assignment_and_the_losses_of_the_authors():
    boxes = IMAGE["boxes"] + LAST_PIXEL
    squares = move_anchors(np.concatenate(LEVELS), np.zeros((1, 4)))
    np.testing.assert_array_equal(squares - LAST_PIXEL, IMAGE["anchors"])
    np.testing.assert_array_equal(assign(LEVELS, boxes), IMAGE["matched"])
    targets = Targets.of(LEVELS, [Truth(boxes, IMAGE["labels"] - 1, NONE)])
    np.testing.assert_array_equal(targets.labels[0], IMAGE["targets"])
    wanted = move_anchors(targets.anchors.numpy(), IMAGE["delta_targets"][targets.positives])
    assert_close(targets.boxes, wanted)

    logits, deltas, iou_logits = (
        torch.tensor(IMAGE[name].reshape(1, 2048, -1), requires_grad=True)
        for name in ("logits", "deltas", "iou_logits")
    )
    parts = losses(criterion := EqualizedFocalLoss(6), logits, deltas, iou_logits, targets)
    sum(parts.values()).backward()
    actual = {
        **dict(zip(("loss_cls", "loss_box", "loss_iou"), parts.values(), strict=True)),
        "grad_deltas": deltas.grad[0],
        "grad_iou_logits": iou_logits.grad[0, :, 0],
        "pos_grad": criterion.pos_grad,
        "neg_grad": criterion.neg_grad,
    }
    for name, values in actual.items():
        assert_close(values, IMAGE[name])


def test_an_image_with_only_a_crowd_teaches_background_outside_it():
    targets = Targets.of(LEVELS, [Truth(NONE, np.zeros(0, int), np.array([[0, 0, 128, 256]]))])
    outputs = [torch.zeros(1, 2048, values, requires_grad=True) for values in (1, 4, 1)]
    parts = losses(EqualizedFocalLoss(1), *outputs, targets)
    sum(parts.values()).backward()
    assert parts["box"] == parts["IoU"] == 0
    assert all(output.grad.isfinite().all() for output in outputs)
    np.testing.assert_array_equal(outputs[0].grad[0, :, 0] > 0, np.concatenate(LEVELS)[:, 0] > 128)


def test_without_the_scale_factor_it_stays_focal_loss():
    criterion = EqualizedFocalLoss(12, scale_factor=0)
    for step in range(2):
        logits, targets = inputs(step)
        wanted = torch.nn.functional.one_hot(targets.clamp(min=0), 13)[..., 1:].float()
        expected = sigmoid_focal_loss(logits, wanted)[targets >= 0].sum() / (targets > 0).sum()
        torch.testing.assert_close(criterion(logits, targets), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_neither_half_precision_nor_a_loss_scale_reaches_the_statistics(dtype):
    half, full = EqualizedFocalLoss(12), EqualizedFocalLoss(12)
    logits, targets = inputs(0, dtype)
    with torch.autocast("cpu", dtype):
        loss = half(logits, targets)
    (loss * 1024).backward()
    same = logits.detach().float().requires_grad_()
    full(same, targets).backward()
    assert loss.dtype == torch.float32
    torch.testing.assert_close(half.state_dict(), full.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(logits.grad, (same.grad * 1024).to(dtype))


def test_validation_and_overflow_leave_the_statistics_alone():
    criterion, (logits, targets) = EqualizedFocalLoss(12), inputs(0)
    criterion(logits, targets)
    before = {name: tensor.clone() for name, tensor in criterion.state_dict().items()}
    assert not criterion(logits * torch.inf, targets).isfinite()
    with torch.no_grad():
        criterion(logits, targets)
    criterion.eval()(logits, targets).backward()
    torch.testing.assert_close(criterion.state_dict(), before, rtol=0, atol=0)


def test_accumulated_halves_equal_one_step():
    criterion, (logits, targets) = EqualizedFocalLoss(12, auto_update=False), inputs(0)
    for half in zip(logits, targets, strict=True):
        criterion(*half, float(STEPS["normalizer"][0]))
    criterion.update()
    assert_close(criterion.pos_neg, STEPS["ratio"][0])


def test_very_wrong_logits_stay_finite():
    logits = torch.tensor([[-200.0, 200.0]], requires_grad=True)
    (loss := EqualizedFocalLoss(2)(logits, torch.tensor([1]))).backward()
    assert loss.item() == pytest.approx(200)
    torch.testing.assert_close(logits.grad, torch.tensor([[-0.25, 0.75]]))


def test_one_hot_targets_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        EqualizedFocalLoss(3)(torch.zeros(5, 3), torch.zeros(5, 3))
