import pytest
import tiny
from training import make_trainer, rollout_rows

from trl_vlm_halluc.metrics import asked_object


def no_reward(completions, **kwargs):
    return [0.0] * len(completions)


def test_questions_agree_with_the_labels_and_are_asked_once_a_visit(tiny_model_dir, tmp_path):
    dataset = tiny.dataset(4, uncertain_objects=[["cat"], ["dog"], ["bench"], ["pizza"]])
    trainer = make_trainer(tiny_model_dir, tmp_path, None, dataset)
    for rollout in range(5):
        episodes = trainer.collector.episodes(rollout)
        assert sorted(map(len, episodes.questions)) == [0] * 5 + [2] * 3  # one photo has no objects
        for example, questions in zip(episodes.examples, episodes.questions, strict=True):
            if questions:
                there, absent = (asked_object(trainer.policy.text(question.prompt.ids)) for question in questions)
                assert there in example.row["objects"]
                assert absent not in {None, *example.row["objects"], *example.row["uncertain_objects"]}
                said = [{trainer.policy.text([token]).strip().lower()[0] for token in q.answer_ids} for q in questions]
                assert said == [{"y"}, {"n"}]


@pytest.mark.parametrize("weight", [None, 5])
def test_questions_teach_the_policy_to_begin_with_an_answer(tiny_model_dir, tmp_path, weight):
    settings = {"max_steps": 12, "learning_rate": 0.03, "kl_coef": 0, "question_weight": weight}
    trainer = make_trainer(tiny_model_dir, tmp_path, no_reward, **settings)
    trainer.train()
    (reply,) = trainer.policy.generate([tiny.picture(0)], ["Is there a dog in the image?"], 1)
    assert any(reply.token_ids[0] in ids for ids in trainer.quiz.answer_ids) == bool(weight)
    assert ("loss/question_avg" in rollout_rows(trainer)[-1]) == bool(weight)
