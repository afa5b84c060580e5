"""The files of COCO, YOLO and Pascal VOC, as text and bytes, from the records of `Detections.to_dict`."""
