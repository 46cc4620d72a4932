"""Trains a ResNet-50 under Lightning. Its argument is the seconds that loading a batch takes."""

import sys
import time

import lightning
import torch
import torchvision

BATCH, LOAD_S = 128, float(sys.argv[1])


class Batches(torch.utils.data.IterableDataset):
    def __iter__(self):
        images = torch.randn(BATCH, 3, 224, 224).pin_memory()
        while True:
            time.sleep(LOAD_S)
            yield images, torch.randint(1000, (BATCH,)).pin_memory()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torchvision.models.resnet50().to(memory_format=torch.channels_last)

    def training_step(self, batch, index):
        loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        if index % 10 == 0:
            print(f"step {index} loss {loss.item():.6f}")
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9)


quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
trainer = lightning.Trainer(max_epochs=-1, devices=1, precision="bf16-mixed", **quiet)
trainer.fit(Classifier(), torch.utils.data.DataLoader(Batches(), batch_size=None))
