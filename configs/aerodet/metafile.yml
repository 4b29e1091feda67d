# FLOPs are at 640². checkpoints/README.md says how the weights were trained.
Collections:
- Name: aerodet
  README: configs/aerodet/README.md
  Metadata:
    Training Data: VisDrone2019-DET
    Architecture:
    - P2 to P4
    - SharedHeadModule
Models:
- Name: aerodet_n_visdrone
  In Collection: aerodet
  Config: configs/aerodet/aerodet_n_visdrone.py
  Metadata:
    Parameters: 1227022
    FLOPs: 11386000000
  Results: []
- Name: aerodet_n_visdrone_long
  In Collection: aerodet
  Config: configs/aerodet/aerodet_n_visdrone_long.py
  Metadata:
    Parameters: 1227022
    FLOPs: 11386000000
  Weights: checkpoints/aerodet_n_visdrone.pth
  Results:
  - Task: Object Detection
    Dataset: 100 validation images of VisDrone2019-DET, by the ultralytics protocol
    Metrics:
      AP50: 0.387
      AP: 0.212
- Name: aerodet_n_1280_visdrone
  In Collection: aerodet
  Config: configs/aerodet/aerodet_n_1280_visdrone.py
  Metadata:
    Parameters: 1925918
    FLOPs: 6472000000
  Results: []
- Name: aerodet_n_hituav
  In Collection: aerodet
  Config: configs/aerodet/aerodet_n_hituav.py
  Metadata:
    Parameters: 1714255
    FLOPs: 23078000000
    Training Data: HIT-UAV
  Weights: checkpoints/aerodet_n_hituav.pth
  Results:
  - Task: Object Detection
    Dataset: HIT-UAV's test split with all five classes, by the ultralytics protocol
    Metrics:
      AP50: 0.804
      AP: 0.483
- Name: aerodet_r18_visdrone
  In Collection: aerodet
  Config: configs/aerodet/aerodet_r18_visdrone.py
  Metadata:
    Parameters: 4664990
    FLOPs: 37483000000
  Results: []
- Name: aerodet_s_visdrone
  In Collection: aerodet
  Config: configs/aerodet/aerodet_s_visdrone.py
  Metadata:
    Parameters: 4091806
    FLOPs: 33746000000
  Results: []
