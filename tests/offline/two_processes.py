import json

from lightning.pytorch import Trainer, seed_everything
from samples import planted_items, planted_log, quick

import recsmith as rs

split = rs.split.holdout(rs.read(planted_log(480), items=planted_items()))
for model in quick(rs.CDAE), quick(rs.TwoTower):
    seed_everything(0)
    data = rs.lightning.DataModule(split, refit=True)
    module = rs.lightning.Module(model, data)
    trainer = Trainer(
        max_epochs=model.epochs,
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(module, data)
    sums = module.all_gather(sum(each.detach().sum() for each in module.network.parameters()))
    if trainer.is_global_zero:
        two = rs.evaluate_lists(module.recommender().recommend(k=5), split, 5)
        one = rs.evaluate(model, split, 5)
        print("RESULT", json.dumps([*sums.tolist(), two.metrics["ndcg@5"], one.metrics["ndcg@5"]]))
