# FLOPs are at 640². No model has been trained in full, so there are no results.
Collections:
- Name: YOLOv8
  README: configs/baselines/README.md
  Metadata:
    Training Data: VisDrone2019-DET
    Architecture:
    - CSPDarknet
    - PAFPN
Models:
- Name: yolov8_n_p2_visdrone
  In Collection: YOLOv8
  Config: configs/baselines/yolov8_n_p2_visdrone.py
  Metadata:
    Parameters: 2927864
    FLOPs: 12197000000
  Results: []
- Name: yolov8_n_visdrone
  In Collection: YOLOv8
  Config: configs/baselines/yolov8_n_visdrone.py
  Metadata:
    Parameters: 3012782
    FLOPs: 8092000000
  Results: []
- Name: yolov8_s_p2_visdrone
  In Collection: YOLOv8
  Config: configs/baselines/yolov8_s_p2_visdrone.py
  Metadata:
    Parameters: 10639560
    FLOPs: 36660000000
  Results: []
- Name: yolov8_s_visdrone
  In Collection: YOLOv8
  Config: configs/baselines/yolov8_s_visdrone.py
  Metadata:
    Parameters: 11139454
    FLOPs: 28452000000
  Results: []
