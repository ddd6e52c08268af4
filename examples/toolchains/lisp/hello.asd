(defsystem "hello"
  :components ((:file "hello"))
  :build-operation "program-op"
  :entry-point "cl-user::main")
