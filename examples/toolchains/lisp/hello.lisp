(defun main () (format t "~%hello, ~d~%" (* 6 7)))
